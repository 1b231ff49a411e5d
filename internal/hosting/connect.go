package hosting

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"paddock/internal/fault"
	"paddock/internal/gitrepo"
	"paddock/internal/sshbroker"
)

// remote is where one of the project's addresses leads.
type remote struct {
	ssh                    bool
	user, host, port, path string
}

// parseRemote reads the https, ssh and scp-like forms of git's addresses.
func parseRemote(unsafeAddress string) (remote, bool) {
	u, ok := parseAddress(unsafeAddress)
	if !ok {
		return remote{}, false
	}
	r := remote{ssh: strings.Contains(u.Scheme, "ssh"), host: u.Hostname(), port: u.Port()}
	if r.ssh {
		r.user = u.User.Username()
	}
	var err error
	r.path, err = CleanRepository(u.Path)
	return r, err == nil && (r.ssh || u.Scheme == "https") && isWord(r.host) && (r.user == "" || isWord(r.user))
}

// CleanRepository returns a repository's name as a Connection keeps it.
func CleanRepository(text string) (string, error) {
	name := strings.TrimSuffix(strings.Trim(strings.ToLower(text), "/"), ".git")
	if parts := strings.Split(name, "/"); len(parts) < 2 || slices.ContainsFunc(parts, func(part string) bool { return !isWord(part) }) {
		return "", fault.New(fmt.Sprintf("%q is not a repository's name", text), "write it as OWNER/NAME")
	}
	return name, nil
}

// git reads the project's configuration, with the user's around it. Neither of
// the commands used runs anything that a repository names.
func (m Machine) git(ctx context.Context, args ...string) (string, error) {
	var vars []string
	if repo, ok := gitrepo.Find(m.Env); ok {
		vars = []string{"GIT_DIR=" + repo.GitDir}
	} else if args[0] == "remote" {
		return "", nil
	}
	return m.run(ctx, "", vars, "git", args...)
}

// Connect fills in a connection that has its Service, Host, All and Named, from
// the project's remotes and the user's logins. It returns what the user should know.
//
// The remotes only choose among the repositories of Host. They never choose a host.
// Old, if not nil, is the connection that c replaces.
func (m Machine) Connect(ctx context.Context, c, old *Connection) (notes []string, err error) {
	listed, err := m.git(ctx, "remote", "-v")
	if err != nil {
		return nil, fault.Wrap(err, "cannot list this project's remotes", "mend what `git remote -v` complains of")
	}
	var remotes []remote
	for line := range strings.Lines(listed) {
		if words := strings.Fields(line); len(words) > 1 {
			if r, ok := parseRemote(words[1]); ok && !slices.Contains(remotes, r) {
				remotes = append(remotes, r)
			}
		}
	}
	c.Repositories = append([]string{}, c.Named...)
	var elsewhere []string
	for _, r := range remotes {
		host := strings.ToLower(r.host)
		if r.ssh {
			found, note, err := m.sshRemote(ctx, c, r)
			if err != nil {
				return nil, err
			}
			host, notes = found, append(notes, note...)
		} else if r.port != "" && r.port != "443" {
			host += ":" + r.port
		}
		if host == c.Host {
			c.Repositories = append(c.Repositories, r.path)
		} else if !slices.Contains([]string{DefaultHost(GitHub), DefaultHost(GitLab), DefaultHost(Gitea)}, host) {
			elsewhere = append(elsewhere, host)
		}
	}
	if old != nil {
		notes = append(notes, c.keepTo(old)...)
	}
	slices.Sort(c.Repositories)
	if c.Repositories = slices.Compact(c.Repositories); len(c.Repositories) == 0 && !c.All {
		remedy := "name one with --repo OWNER/NAME, or grant all that your login can do with --all"
		if len(elsewhere) > 0 {
			remedy = fmt.Sprintf("if %s is your %s server, add --host %[1]s; else %[3]s", elsewhere[0], c.Service, remedy)
		}
		return notes, fault.New("this project has no https or ssh remote on "+c.Host, remedy)
	}
	login, unread := m.findLogin(ctx, c)
	c.Login, notes = login, append(notes, unread...)
	if login == nil && len(c.SSH) == 0 {
		return notes, fault.New("you have no login for "+c.Host, fmt.Sprintf("run `%s`, or store a token with git's credential helper; then connect again", c.LogIn()))
	}
	return notes, nil
}

// keepTo drops what the remotes have added since old was made. Sandboxes have run
// since then, and must not profit from the user's connecting again for another reason.
func (c *Connection) keepTo(old *Connection) (notes []string) {
	c.Repositories = slices.DeleteFunc(c.Repositories, func(name string) bool {
		fresh := !slices.Contains(old.Repositories, name) && !slices.Contains(c.Named, name)
		if fresh && !c.All {
			notes = append(notes, fmt.Sprintf("the remote %s is new since you connected, and is left out; to grant it, add --repo %[1]s", name))
		}
		return fresh
	})
	c.SSH = slices.DeleteFunc(c.SSH, func(host sshbroker.Host) bool {
		fresh := !slices.ContainsFunc(old.SSH, host.SameLogin)
		if fresh {
			notes = append(notes, fmt.Sprintf("SSH to %s@%s port %d is new since you connected, and is left out; to grant it, run `%s --undo` and connect again",
				host.User, host.Alias, host.Port, c.Command()))
		}
		return fresh
	})
	return notes
}

// sshRemote adds a remote's host to the connection if it belongs to it, and
// returns the host that the remote is on.
func (m Machine) sshRemote(ctx context.Context, c *Connection, r remote) (string, []string, error) {
	settings, err := m.sshSettings(ctx, r)
	if err != nil {
		return "", nil, err
	}
	// ssh.github.com and altssh.gitlab.com serve SSH on port 443. An alias that is
	// the host's own name was pointed elsewhere by the user, not by the project.
	name := strings.ToLower(field(settings, "hostname "))
	if !strings.EqualFold(r.host, c.name()) && !slices.Contains([]string{c.name(), "ssh." + c.name(), "altssh." + c.name()}, name) {
		return name, nil, nil
	}
	host, notes, err := m.sshHost(ctx, r.host, settings)
	if err != nil || slices.ContainsFunc(c.SSH, host.SameLogin) {
		return c.Host, nil, err
	}
	c.SSH = append(c.SSH, host)
	return c.Host, notes, nil
}

// FindSigning returns how git signs in this project, or nil if it is not set up to.
func (m Machine) FindSigning(ctx context.Context) (*Signing, error) {
	listed, err := m.git(ctx, "config", "--list", "--show-scope", "--null")
	if err != nil {
		return nil, fault.Wrap(err, "cannot read git's settings", "mend what `git config --list` complains of")
	}
	values := map[string]string{}
	for parts := strings.Split(listed, "\x00"); len(parts) > 1; parts = parts[2:] {
		key, value, given := strings.Cut(parts[1], "\n")
		own := parts[0] == "local" || parts[0] == "worktree"
		// A repository does not get to choose what the host runs.
		if own && strings.HasSuffix(key, ".program") {
			continue
		}
		if values[key] = value; !given {
			values[key] = "true"
		}
	}
	key := values["user.signingkey"]
	if key == "" && !(gitrepo.Entry{Value: values["commit.gpgsign"]}).True() && !(gitrepo.Entry{Value: values["tag.gpgsign"]}).True() {
		return nil, nil
	}
	const unsigned = "; or have commits made inside left unsigned with `paddock connect signing --off`"
	switch format := cmp.Or(values["gpg.format"], "openpgp"); format {
	case "openpgp":
		program := cmp.Or(values["gpg.openpgp.program"], values["gpg.program"], "gpg")
		return &Signing{Format: format, Key: cmp.Or(key, "<"+values["user.email"]+">"), Program: program}, nil
	case "ssh":
		public := m.publicKey(key)
		if public == "" {
			return nil, fault.New("user.signingkey names no SSH public key", "point it at your key's .pub file"+unsigned)
		}
		return &Signing{Format: format, Key: public}, nil
	default:
		return nil, fault.New(fmt.Sprintf("paddock cannot sign with gpg.format %q", format), "use ssh or openpgp"+unsigned)
	}
}
