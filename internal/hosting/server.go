package hosting

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"
	"syscall"

	"paddock/internal/gitrepo"
)

// Site returns the one name for all the hosts of a git server: its web, API and SSH
// hosts, and the aliases that are connected. It may be called on nil.
func (r *Record) Site(host string) string {
	host = strings.ToLower(host)
	if c := r.connectionTo(host, 0); c != nil {
		host = c.name()
	}
	if label, rest, _ := strings.Cut(host, "."); slices.Contains([]string{"api", "ssh", "altssh", "uploads", "www"}, label) && rest != "" {
		return rest
	}
	return host
}

// MayBeSSH is false only for a web server's port that is not known to serve SSH.
func (r *Record) MayBeSSH(host string, port int) bool {
	return port != 443 && port != 80 || strings.HasPrefix(strings.TrimPrefix(host, "alt"), "ssh.") || r.connectionTo(host, port) != nil
}

// connectionTo returns the connection with an SSH host. Port 0 is any.
func (r *Record) connectionTo(host string, port int) *Connection {
	for i := 0; r != nil && i < len(r.Connections); i++ {
		for _, ssh := range r.Connections[i].SSH {
			if (strings.EqualFold(ssh.Alias, host) || strings.EqualFold(ssh.Name, host)) && (port == 0 || port == ssh.Port) {
				return &r.Connections[i]
			}
		}
	}
	return nil
}

// Locate returns the site and the repository that an address names. The site is ""
// for one on this machine.
func (r *Record) Locate(unsafeAddress string) (site, repository string) {
	u, ok := parseAddress(unsafeAddress)
	if !ok || !slices.Contains([]string{"https", "http", "ssh", "git+ssh", "git"}, u.Scheme) || !isWord(u.Hostname()) {
		return "", ""
	}
	return r.Site(u.Hostname()), strings.TrimSuffix(strings.Trim(strings.ToLower(u.Path), "/"), ".git")
}

// Lent returns the repositories on a site that a connection lends its login for,
// or reports that it lends it for all.
func (r *Record) Lent(site string) (repositories []string, all bool) {
	for i := 0; r != nil && i < len(r.Connections); i++ {
		if c := &r.Connections[i]; r.Site(c.name()) == site {
			repositories, all = append(repositories, c.Repositories...), all || c.All
		}
	}
	return repositories, all
}

// parseAddress reads git's URLs and its scp-like form.
func parseAddress(unsafeAddress string) (*url.URL, bool) {
	if !strings.Contains(unsafeAddress, "://") {
		authority, path, ok := strings.Cut(unsafeAddress, ":")
		if !ok || strings.Contains(authority, "/") {
			return nil, false
		}
		unsafeAddress = "ssh://" + authority + "/" + path
	}
	u, err := url.Parse(unsafeAddress)
	return u, err == nil
}

// Tip asks a remote of the user's where its default branch stands, with the user's
// git and logins but no prompt. Knowing the branch spares the server a list of all
// its refs. The id is "" for an empty repository.
func (m Machine) Tip(ctx context.Context, r *Record, address, known string) (branch, id string, err error) {
	// The user's insteadOf may lead to a server whose visitors nobody has counted.
	actual, err := m.listRemote(ctx, "--get-url", "--", address)
	site, repository := r.Locate(address)
	if itsSite, its := r.Locate(strings.TrimSpace(actual)); err != nil || itsSite != site || its != repository {
		return "", "", cmp.Or(err, errors.New("git's settings rewrite its address"))
	}
	if known != "" {
		listed, err := m.listRemote(ctx, "--heads", "--", address, known)
		if id := idOf(listed, known); id != "" || err != nil {
			return known, id, err
		}
	}
	listed, err := m.listRemote(ctx, "--symref", "--", address, "HEAD")
	if name, of, _ := strings.Cut(field(listed, "ref: "), "\t"); of == "HEAD" {
		branch = name
	}
	return branch, idOf(listed, "HEAD"), err
}

func idOf(listed, ref string) string {
	for line := range strings.Lines(listed) {
		if id, name, _ := strings.Cut(strings.TrimSpace(line), "\t"); name == ref && gitrepo.ParseID(id) != "" {
			return id
		}
	}
	return ""
}

func (m Machine) listRemote(ctx context.Context, args ...string) (string, error) {
	cmd := m.Command(ctx, "git", append([]string{"ls-remote"}, args...)...)
	// No repository's settings count, no window opens, and no hardware key wants a touch.
	cmd.Env = append(cmd.Env, "GIT_DIR=/dev/null", "GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "GCM_INTERACTIVE=never",
		"GIT_SSH_COMMAND="+cmp.Or(m.Env.Get("GIT_SSH_COMMAND"), "ssh")+" -o BatchMode=yes -o 'PubkeyAcceptedAlgorithms=-*sk-*'")
	if cmd.Err == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	}
	listed, err := cmd.Output()
	return string(listed), err
}
