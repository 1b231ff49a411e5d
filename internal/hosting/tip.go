package hosting

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"paddock/internal/fault"
	"paddock/internal/gitrepo"
	"paddock/internal/sshbroker"
)

// Tip asks a remote of the user's where its default branch stands, with the user's
// git and logins but no prompt. Knowing the branch spares the server a list of all
// its refs. The id is "" for an empty repository.
func (m Machine) Tip(ctx context.Context, r *Record, address, known string) (branch, id string, err error) {
	// The user's insteadOf may lead to a server whose visitors nobody has counted.
	actual, err := m.listRemote(ctx, nil, "--get-url", "--", address)
	actual = strings.TrimSpace(actual)
	site, repository := r.Locate(address)
	if itsSite, its := r.Locate(actual); err != nil || itsSite != site || its != repository {
		return "", "", cmp.Or(err, errors.New("git's settings rewrite its address"))
	}
	var vars []string
	if u, ok := parseAddress(actual); ok && strings.HasSuffix(u.Scheme, "ssh") {
		dir, err := os.MkdirTemp(m.Env.StateDir(), "ssh-")
		if err != nil {
			return "", "", err
		}
		defer os.RemoveAll(dir)
		if vars, err = m.sshAsConnected(r, u.Hostname(), dir); err != nil {
			return "", "", err
		}
	}
	if known != "" {
		listed, err := m.listRemote(ctx, vars, "--heads", "--", address, known)
		if id := idOf(listed, known); id != "" || err != nil {
			return known, id, err
		}
	}
	listed, err := m.listRemote(ctx, vars, "--symref", "--", address, "HEAD")
	if name, of, _ := strings.Cut(field(listed, "ref: "), "\t"); of == "HEAD" {
		branch = name
	}
	return branch, idOf(listed, "HEAD"), err
}

// sshAsConnected writes in dir the settings that were recorded for an alias, and
// returns the variables with which git uses those alone. The user's own can run
// commands, and may include a file of the project's.
func (m Machine) sshAsConnected(r *Record, alias, dir string) (vars []string, err error) {
	c := r.connectionTo(alias, 0)
	if c == nil {
		return nil, errors.New("it is not connected")
	}
	hosts := slices.DeleteFunc(slices.Clone(c.SSH), func(h sshbroker.Host) bool { return !strings.EqualFold(h.Alias, alias) })
	if len(hosts) == 0 {
		return nil, errors.New("it is connected under another name")
	}
	for name, data := range sshbroker.Files(hosts, ".", "SSH_AUTH_SOCK") {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	return []string{
		"GIT_ALLOW_PROTOCOL=ssh", "GIT_SSH_VARIANT=ssh", "SSH_AUTH_SOCK=" + cmp.Or(hosts[0].Agent, m.Env.Get("SSH_AUTH_SOCK")),
		// A hardware key would want a touch.
		"GIT_SSH_COMMAND=cd " + fault.ShellWord(dir) + " && exec ssh -F config -o BatchMode=yes -o 'PubkeyAcceptedAlgorithms=-*sk-*'",
	}, err
}

func idOf(listed, ref string) string {
	for line := range strings.Lines(listed) {
		if id, name, _ := strings.Cut(strings.TrimSpace(line), "\t"); name == ref && gitrepo.ParseID(id) != "" {
			return id
		}
	}
	return ""
}

func (m Machine) listRemote(ctx context.Context, vars []string, args ...string) (string, error) {
	cmd := m.Command(ctx, "git", append([]string{"ls-remote"}, args...)...)
	// No repository's settings count, no remote helper of another kind runs, and no window opens.
	cmd.Env = slices.Concat(cmd.Env, []string{
		"GIT_DIR=/dev/null", "GIT_ALLOW_PROTOCOL=https:http:git", "GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "GCM_INTERACTIVE=never",
	}, vars)
	if cmd.Err == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	}
	listed, err := cmd.Output()
	if errors.Is(err, exec.ErrWaitDelay) {
		err = nil // git has answered; a helper's daemon kept the pipe
	}
	return string(listed), err
}
