package sandbox

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"

	"paddock/internal/bridge"
	"paddock/internal/config"
	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/gateway/intercept"
	"paddock/internal/gitconfig"
	"paddock/internal/gitrepo"
	"paddock/internal/hosting"
	"paddock/internal/journal"
	"paddock/internal/plan"
	"paddock/internal/policy"
	"paddock/internal/probe"
	"paddock/internal/secretref"
	"paddock/internal/sshbroker"
	"paddock/internal/standin"
	"paddock/internal/userenv"
)

const (
	connectRule = "paddock connect"

	sshDir       = plan.RunDir + "/ssh"
	brokerSocket = plan.RunDir + "/ssh-agent.sock"
	ghDir        = plan.RunDir + "/gh"
	// maxBrokered bounds the broker's clients; a fetch of submodules has several.
	maxBrokered = 32
)

type hostingPart struct {
	// record is nil where the user's files do not count.
	record *hosting.Record
	// user is the environment before secrets were taken out of it.
	user userenv.Env
	// helpers give git the stand-ins.
	helpers gitrepo.Config
}

// HostPrograms returns what finds and runs the user's programs where this
// project's sandboxes have no say.
func HostPrograms(env userenv.Env) (*secretref.Resolver, error) {
	s := newSandbox(context.Background(), Options{Env: env})
	defer s.end(nil)
	err := s.do(s.findProject, s.loadPolicy)
	return s.hostPrograms(), err
}

func (s *Sandbox) hostPrograms() *secretref.Resolver {
	return &secretref.Resolver{Env: s.hosting.user, Writable: s.mayWrite}
}

// hostingLayer reads the project's connections, and allows their hosts.
func (s *Sandbox) hostingLayer() (layers []config.Extra, err error) {
	if s.hosting.record, err = hosting.Load(s.Env, s.Project); err != nil || len(s.hosting.record.Connections) == 0 {
		return nil, err
	}
	data, err := json.Marshal(map[string]any{"network": map[string]any{"allowedDomains": s.hosting.record.Hosts()}})
	return []config.Extra{{Name: connectRule, Layer: policy.LayerSaved, Data: data}}, err
}

// adoptLogins makes secrets of the connections' tokens. One that takes a program
// to fetch is left until its host is first reached.
func (s *Sandbox) adoptLogins() error {
	if s.hosting.record == nil {
		return nil
	}
	machine := hosting.Machine{Resolver: s.hostPrograms()}
	var ghHosts []byte
	for _, c := range s.hosting.record.Connections {
		if c.Login == nil {
			continue
		}
		hosts, err := parseHosts(c.WebHosts(), policy.Origin{Layer: policy.LayerSaved, File: connectRule})
		if err != nil {
			return err
		}
		renew := fmt.Sprintf("run outside, then start again: %s && %s", c.LogIn(), c.Command())
		found := intercept.Secret{Name: c.Host, StandIn: standin.New(c.Login.Shape), Hosts: hosts, Rule: connectRule, Scope: c.Scope, Renew: renew}
		found.Fetch = sync.OnceValue(func() string {
			token, err := machine.Token(s.ctx, &c)
			if err != nil && s.ctx.Err() == nil {
				s.warnf("%v; %s", err, renew)
			}
			return token
		})
		if variable, ok := strings.CutPrefix(c.Login.From, "env:"); ok {
			found.Value = strings.TrimSpace(s.Env.Get(variable)) // so that no other variable carries it in
		}
		s.secrets.all = append(s.secrets.all, found)
		s.hosting.helpers = append(s.hosting.helpers, gitrepo.Entry{
			Section: "credential", Subsection: "https://" + c.Host, Name: "helper",
			Value: fmt.Sprintf(`!f() { test "$1" != get || printf 'username=%%s\npassword=%%s\n' %s %s; }; f`,
				fault.ShellWord(c.Login.User), fault.ShellWord(found.StandIn)),
		})
		if c.Service == hosting.GitHub {
			ghHosts = fmt.Appendf(ghHosts, "%q:\n  oauth_token: %q\n  git_protocol: https\n", c.Host, found.StandIn)
		}
		s.setLoginVars(&c, found.StandIn)
	}
	if ghHosts != nil {
		s.extras.Env["GH_CONFIG_DIR"] = ghDir
		s.extras.Steps = append(s.extras.Steps,
			plan.Step{Op: plan.File, Target: ghDir + "/hosts.yml", Data: ghHosts},
			plan.Step{Op: plan.File, Target: ghDir + "/config.yml", Data: []byte("version: \"1\"\n")})
	}
	return nil
}

// setLoginVars gives way to a variable that is a secret already.
func (s *Sandbox) setLoginVars(c *hosting.Connection, standIn string) {
	var token, host string
	switch {
	case c.Service == hosting.GitLab:
		token, host = "GITLAB_TOKEN", "GITLAB_HOST"
	case c.Service == hosting.Gitea:
		token, host = "GITEA_TOKEN", "GITEA_INSTANCE_URL"
	case c.Host != "github.com" || s.layers.profile != nil && s.layers.profile.Name == "copilot":
		return // Copilot would take GH_TOKEN for its own login.
	default:
		token = "GH_TOKEN"
	}
	if s.extras.Env[token] != "" {
		return
	}
	if s.extras.Env[token] = standIn; host != "" {
		s.extras.Env[host] = "https://" + c.Host
	}
}

func (s *Sandbox) signing() hosting.Signing {
	if s.hosting.record == nil || s.hosting.record.Signing == nil {
		return hosting.Signing{}
	}
	return *s.hosting.record.Signing
}

func (s *Sandbox) signsWithGPG() bool { return s.signing().Format == "openpgp" }

// broker returns nil if the project needs none.
func (s *Sandbox) broker() *sshbroker.Broker {
	if s.hosting.record == nil {
		return nil
	}
	return s.hosting.record.Broker(s.hosting.user.Get("SSH_AUTH_SOCK"))
}

// addHosting tells git and ssh inside of the connections, or of how to make one.
func (s *Sandbox) addHosting(extras *plan.Extras, host *probe.Host, git *gitconfig.Settings) {
	var local gitrepo.Config
	if repo := s.guard.repo; repo.CommonDir != "" && !repo.Unproven {
		local, _ = gitrepo.ReadConfig(repo.CommonDir + "/config") // git will name a bad line
	}
	git.Guide(local, s.signing().Format == "ssh")
	git.Override(s.hosting.helpers)
	s.addSigning(extras, git, local)
	broker := s.broker()
	if broker == nil {
		return
	}
	own := fsutil.Resolve(broker.Agent)
	if !slices.ContainsFunc(s.Policy().Network.AllowUnixSockets, func(rule policy.PathRule) bool { return fsutil.Resolve(rule.Path) == own }) {
		extras.Env["SSH_AUTH_SOCK"] = brokerSocket
	}
	files := sshbroker.Files(broker.Hosts, sshDir, brokerSocket)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		extras.Steps = append(extras.Steps, plan.Step{Op: plan.File, Target: sshDir + "/" + name, Data: files[name], Mode: 0o600})
	}
	// Not in ~/.ssh, which stays hidden where home is granted.
	const system = "/etc/ssh/ssh_config"
	if text := host.Read(system, 1<<20); text != nil {
		extras.Steps = append(extras.Steps, plan.Step{
			Op: plan.File, Target: system, Data: slices.Concat(files["config"], text), ReadOnly: true, Why: "the connected SSH hosts",
		})
	} else {
		extras.Env["GIT_SSH_COMMAND"] = "ssh -F " + sshDir + "/config"
	}
}

func (s *Sandbox) addSigning(extras *plan.Extras, git *gitconfig.Settings, local gitrepo.Config) {
	var entries gitrepo.Config
	switch signing := s.signing(); signing.Format {
	case "off":
		for _, section := range []string{"commit", "tag", "push"} {
			entries = append(entries, gitrepo.Entry{Section: section, Name: "gpgsign", Value: "false"})
		}
		entries = append(entries, gitrepo.Entry{Section: "tag", Name: "forcesignannotated", Value: "false"})
	case "openpgp":
		entries = gitrepo.Config{{Section: "gpg", Name: "program", Value: bridge.Dir + "/" + bridge.Signer}}
	case "ssh":
		const key = sshDir + "/signing.pub"
		extras.Steps = append(extras.Steps, plan.Step{Op: plan.File, Target: key, Data: []byte(signing.Key + "\n"), Mode: 0o600})
		entries = gitrepo.Config{
			{Section: "user", Name: "signingkey", Value: key}, {Section: "gpg", Subsection: "ssh", Name: "program", Value: gitconfig.SSHSigner},
		}
	}
	git.Override(entries)
	// Only the command line wins over the repository's own file.
	var words []string
	for _, entry := range entries {
		if _, set := local.Last(entry.Key()); set {
			words = append(words, "'"+entry.Key()+"="+entry.Value+"'")
		}
	}
	if words != nil {
		extras.Env["GIT_CONFIG_PARAMETERS"] = strings.Join(words, " ")
	}
}

func (s *Sandbox) startBroker() error {
	broker := s.broker()
	if broker == nil {
		return nil
	}
	broker.Report = func(what string, refusal error) {
		s.recordUse(journal.KindSecret, "ssh-agent", what, connectRule, refusal)
		if refusal != nil {
			s.notef("ssh-agent did not %s: %v", what, refusal)
		}
	}
	return s.serveInside(brokerSocket, maxBrokered, func(conn net.Conn) { broker.Serve(s.ctx, conn) })
}

// explainGH answers gh's advice to log in, which inside would be lost at exit.
func (s *Sandbox) explainGH(code int, words []string) {
	const wantsLogin = 4
	if code == wantsLogin && s.extras.Env["GH_CONFIG_DIR"] == "" && slices.Contains(words, "gh") {
		s.notef("to let gh use your login, run: paddock connect github")
	}
}
