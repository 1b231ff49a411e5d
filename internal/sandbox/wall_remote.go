package sandbox

import (
	"context"
	"crypto/x509"
	"errors"
	"path"
	"runtime"
	"slices"
	"strings"

	"paddock/internal/catrust"
	"paddock/internal/control"
	"paddock/internal/fault"
	"paddock/internal/journal"
	"paddock/internal/plan"
	"paddock/internal/policy"
	"paddock/internal/remote"
	"paddock/internal/terminal"
	"paddock/internal/userenv"
)

func init() { walls = append(walls, remote.Kind) }

// travellingVars are the inherited variables that mean the same on another machine.
const travellingVars = "TERM COLORTERM TERM_PROGRAM TERM_PROGRAM_VERSION COLORFGBG NO_COLOR FORCE_COLOR CLICOLOR CLICOLOR_FORCE " +
	"TZ CI DO_NOT_TRACK SOURCE_DATE_EPOCH EMAIL GIT_AUTHOR_* GIT_COMMITTER_* " + userenv.InsideVar

// runRemote is Run for a start that has found the policy's boundary to be a server.
// The plan is made as for this machine, and decides which files are sent.
func runRemote(ctx context.Context, options Options) (result terminal.Result, err error) {
	if runtime.GOOS == "darwin" {
		// What comes back is judged by exact names, and .GIT/hooks is .git/hooks here.
		return result, fault.New("the remote boundary does not run on macOS, whose disks do not tell names apart by case", "use --boundary seatbelt")
	}
	s := newSandbox(ctx, options)
	defer func() { err = errors.Join(err, s.Close()) }()
	// That start has said what there is to say of the policy.
	s.voice.out = nil
	err = s.do(s.findProject, s.loadPolicy)
	s.voice.out, s.voice.held = options.Stderr, nil
	if err == nil {
		err = s.do(s.checkRemote, s.foreseeWall, s.nameRemote, s.openLog, s.prepareGuard, s.gatherSecrets, s.foreseeAgent, s.planRemote)
	}
	if err != nil {
		return result, err
	}
	s.record(journal.Event{Kind: journal.KindStart, Decision: journal.Allow, Target: s.program()})
	result, err = remote.Run(s.ctx, &remote.Job{
		Voice: remote.Voice{Notef: s.notef, Warnf: s.warnf, Quiet: s.Quiet},
		Env:   s.Env, Name: s.Name, Project: s.Project, Command: s.Command, Vars: s.remoteVars(), Policy: s.Policy(),
		Secrets: s.secrets.all, Readable: func(file string) bool { return s.plan.Read(file).Allow }, Writable: s.projectRoots(),
	})
	if err != nil {
		result = terminal.Result{Code: fault.Code(err)}
	}
	s.recordExit(s.program(), result.Code)
	return result, err
}

func (s *Sandbox) checkRemote() error {
	if s.Bare || s.Configure || len(s.Command) == 0 {
		return fault.New("only `paddock run COMMAND` works in the remote boundary", "use --boundary native")
	}
	// Whatever the user asked for, nothing reaches the project but by `paddock apply`.
	s.Stage = true
	if err := plan.CheckStart(s.Env); err != nil {
		return err
	}
	return remote.Check(s.Policy(), s.Project)
}

// nameRemote takes a name but does not keep it, since no other command can reach the sandbox.
func (s *Sandbox) nameRemote() error {
	claim, err := control.NewClaim(s.Env, s.Name, s.Project, s.program())
	if err != nil {
		return err
	}
	s.Name = claim.Name
	return claim.Release()
}

// gatherSecrets is the part of prepareSecrets whose results can travel.
func (s *Sandbox) gatherSecrets() error {
	user := s.Env
	credentials, err := s.resolveSecrets(func() *x509.CertPool { return catrust.Load(user).Pool() })
	if err == nil {
		s.adoptProviderKeys()
		s.withholdValues(credentials)
	}
	if record := s.hosting.record; record != nil && len(record.Connections) > 0 {
		s.notef("the logins of `paddock connect` stay on this machine; to send a token, use --secret")
	}
	if s.Policy().Network.Off.Value {
		s.secrets.all = nil
	}
	return err
}

func (s *Sandbox) planRemote() (err error) {
	if s.plan, err = s.draftPlan(); err != nil {
		return err
	}
	for _, notice := range s.plan.Notices {
		s.notef("%s", notice)
	}
	return nil
}

func (s *Sandbox) remoteVars() map[string]string {
	p, vars := s.Policy(), map[string]string{}
	patterns := strings.Fields(travellingVars)
	for _, pass := range p.Env.Pass {
		patterns = append(patterns, pass.Value)
	}
	for _, variable := range s.plan.Env {
		name, value, _ := strings.Cut(variable, "=")
		_, set := p.Env.Set[name]
		_, secret := p.Secrets[name]
		passed := slices.ContainsFunc(patterns, func(pattern string) bool {
			matched, _ := path.Match(pattern, name)
			// The key would let the command start sandboxes that no rule binds.
			return matched && (name != remote.KeyVar || pattern == name)
		})
		// A profile's settings that name this machine's paths would mislead there.
		if local := path.IsAbs(value) && p.Env.Set[name].Origin.Layer <= policy.LayerProfile && !s.passedByName(name); secret || (set || passed) && !local {
			vars[name] = value
		}
	}
	for _, each := range s.secrets.all {
		vars[each.Name] = each.StandIn
	}
	return vars
}
