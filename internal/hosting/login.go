package hosting

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"paddock/internal/fault"
	"paddock/internal/gitrepo"
	"paddock/internal/secret"
	"paddock/internal/secretref"
	"paddock/internal/standin"
)

// patience leaves time to unlock a keychain.
const patience = 2 * time.Minute

// Login says where a token is found. The token itself is fetched anew by each
// sandbox that needs it, so logging out outside ends it inside.
type Login struct {
	// From is "env:NAME", "gh", "glab", "tea" or "git".
	From string `json:"from"`
	// User goes with the token in git's requests.
	User string `json:"user"`
	// Path is the repository that git's credential helper is asked about.
	Path string `json:"path,omitempty"`
	// Shape is a stand-in, from which others can be made before the token is at hand.
	Shape string `json:"shape"`
}

// Machine runs the user's own programs, outside any sandbox.
type Machine struct{ *secretref.Resolver }

// run returns what a program prints. Its error holds the program's stderr.
func (m Machine) run(ctx context.Context, stdin string, vars []string, name string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var out, said bytes.Buffer
	cmd := m.Command(ctx, name, args...)
	cmd.Env = append(slices.DeleteFunc(cmd.Env, func(v string) bool { return strings.HasPrefix(v, "GIT_DIR=") }), vars...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &out, &said
	if err := cmd.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return "", fmt.Errorf("%.500s (%w)", strings.Join(strings.Fields(said.String()), " "), err)
	}
	return out.String(), nil
}

// sources lists where this host's login may be, in the order of the service's own tool.
func (m Machine) sources(c *Connection) []string {
	// A variable's token is for the host that its companion names.
	meantFor := func(variable string) bool {
		host, _ := CleanHost(m.Env.Get(variable))
		return m.Env.Get(variable) == "" || host == c.Host
	}
	switch {
	case c.hasAPIHost():
		return []string{"env:GH_TOKEN", "env:GITHUB_TOKEN", "gh", "git"}
	case c.Service == GitHub:
		return []string{"env:GH_ENTERPRISE_TOKEN", "env:GITHUB_ENTERPRISE_TOKEN", "gh", "git"}
	case c.Service == GitLab && meantFor("GITLAB_HOST"):
		return []string{"env:GITLAB_TOKEN", "env:GITLAB_ACCESS_TOKEN", "glab", "git"}
	case c.Service == GitLab:
		return []string{"glab", "git"}
	case meantFor("GITEA_INSTANCE_URL"):
		return []string{"env:GITEA_TOKEN", "tea", "git"}
	}
	return []string{"tea", "git"}
}

// LogIn is what gives the user a login for this host.
func (c *Connection) LogIn() string {
	return map[string]string{
		GitHub: "gh auth login --hostname ", GitLab: "glab auth login --hostname ", Gitea: "tea login add --url https://",
	}[c.Service] + c.Host
}

// findLogin returns the first source that has a token, or nil, and what could not be read.
func (m Machine) findLogin(ctx context.Context, c *Connection) (*Login, []string) {
	var notes []string
	for _, from := range m.sources(c) {
		login := &Login{From: from}
		if from == "git" && len(c.Repositories) > 0 {
			login.Path = c.Repositories[0] + ".git"
		}
		user, token, err := m.credentials(ctx, c, login)
		if err != nil {
			notes = append(notes, err.Error())
		}
		if token != "" {
			login.User, login.Shape = cmp.Or(user, "oauth2"), standin.New(token)
			return login, notes
		}
	}
	return nil, notes
}

// Token fetches a connection's token from where it was found.
func (m Machine) Token(ctx context.Context, c *Connection) (string, error) {
	_, token, err := m.credentials(ctx, c, c.Login)
	if err == nil && token == "" {
		err = fmt.Errorf("%s has no login for %s any more", c.Login.Source(), c.Host)
	}
	return token, err
}

// Source names where the token is kept.
func (l *Login) Source() string {
	if l.From == "git" {
		return "git's credential helper"
	}
	return strings.Replace(l.From, "env:", "$", 1)
}

// credentials gives no token and no error where the user is not logged in. What
// a failing program said is dropped, as it may show the token.
func (m Machine) credentials(ctx context.Context, c *Connection, login *Login) (user, token string, err error) {
	switch from, variable, _ := strings.Cut(login.From, ":"); from {
	case "env":
		token = m.Env.Get(variable)
	case "gh":
		token, _ = m.run(ctx, "", nil, "gh", "auth", "token", "--hostname", c.Host)
	case "glab":
		// It would answer with these whichever host it is asked about.
		vars := []string{"GITLAB_TOKEN=", "GITLAB_ACCESS_TOKEN=", "OAUTH_TOKEN="}
		token, _ = m.run(ctx, "", append(vars, "GLAB_CHECK_UPDATE=false"), "glab", "config", "get", "token", "--host", c.Host)
	case "tea":
		token, err = m.teaToken(c.Host)
	case "git":
		question := fmt.Sprintf("protocol=https\nhost=%s\npath=%s\n\n", c.Host, login.Path)
		answer, _ := m.run(ctx, question, []string{"GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "GCM_INTERACTIVE=never"}, "git", "credential", "fill")
		user, token = field(answer, "username="), field(answer, "password=")
	}
	if token = strings.TrimSpace(token); token != "" {
		if token, err = secret.CleanValue(token); err != nil {
			return "", "", fault.Wrap(err, login.Source()+" gave something that is no token", "")
		}
	}
	return user, token, err
}

// field returns the rest of the first line that starts with prefix.
func field(text, prefix string) string {
	if all := fields(text, prefix); len(all) > 0 {
		return all[0]
	}
	return ""
}

func fields(text, prefix string) (values []string) {
	for line := range strings.Lines(text) {
		if rest, ok := strings.CutPrefix(line, prefix); ok {
			values = append(values, strings.TrimRight(rest, "\r\n"))
		}
	}
	return values
}

func (m Machine) teaToken(host string) (string, error) {
	file := filepath.Join(m.Env.XDG("XDG_CONFIG_HOME", ".config"), "tea/config.yml")
	data, err := readOwn(file)
	var config struct{ Logins []struct{ URL, Token string } }
	// The parser's errors quote the file.
	if err != nil || yaml.Unmarshal(data, &config) != nil {
		return "", fmt.Errorf("%s cannot be read, so no login is taken from it", m.Env.Tilde(file))
	}
	for _, login := range config.Logins {
		if its, _ := CleanHost(login.URL); its == host {
			return login.Token, nil
		}
	}
	return "", nil
}

// readOwn reads a file of the user's. One that is missing is empty.
func readOwn(file string) ([]byte, error) {
	data, err := gitrepo.ReadFile(file, 16<<20)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}
