// Package forge is a stand-in for a git host, in a rig's world. Git and sshd are
// the real programs. The APIs are a small part of GitHub's, GitLab's and Gitea's,
// written from their documentation. Every way in checks credentials.
package forge

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"paddock/test/rig"
)

// Token is the one login that a Forge knows. It can do everything.
const Token = "gho_R3alT0kenOfTheDeveloper0123456789abcd"

// The repositories.
const (
	App    = "acme/app"
	Secret = "acme/payroll"
	Public = "oss/lib"
)

// Forge is one server.
type Forge struct {
	t    *testing.T
	m    *rig.Machine
	host string
	root string

	mu sync.Mutex
	// done has each change that the API has made.
	done []string
}

// New serves App, Secret and Public at https://host, each with one commit. For
// github.com it serves api.github.com too.
func New(t *testing.T, m *rig.Machine, host string) *Forge {
	t.Helper()
	f := &Forge{t: t, m: m, host: host, root: t.TempDir()}
	for _, name := range []string{App, Secret, Public} {
		f.Git(name, `mkdir -p "$GIT_DIR" && git init -q -b main && git config http.receivepack true &&
			git update-ref HEAD "$(git -c user.name=T -c user.email=t@test commit-tree -m "$NAME" "$(git mktree </dev/null)")"`)
	}
	m.World.HTTPS(host, f)
	if host == "github.com" {
		m.World.HTTPS("api.github.com", f)
	}
	return f
}

// Git runs a line of sh on the server's copy of a repository, and returns its output.
func (f *Forge) Git(name, line string) string {
	f.t.Helper()
	cmd := exec.Command("sh", "-c", line)
	cmd.Dir, cmd.Env = f.root, []string{"PATH=/usr/bin:/bin", "NAME=" + name, "GIT_DIR=" + filepath.Join(f.root, name+".git")}
	out, err := cmd.CombinedOutput()
	if err != nil {
		f.t.Fatalf("%s: %v\n%s", line, err, out)
	}
	return strings.TrimSpace(string(out))
}

// RequireSignatures has App refuse a push whose tip this SSH key has not signed.
func (f *Forge) RequireSignatures(publicKey string) {
	f.t.Helper()
	f.Git(App, fmt.Sprintf(`cd "$GIT_DIR" && mkdir -p hooks && echo '* %s' >signers && git config gpg.ssh.allowedSignersFile "$PWD/signers" &&
		printf '#!/bin/sh\ngit verify-commit "$3" || { echo "commits must be signed"; exit 1; }\n' >hooks/update && chmod +x hooks/update`, strings.TrimSpace(publicKey)))
}

// Done lists the changes that the API has made.
func (f *Forge) Done() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.done)
}

func (f *Forge) did(format string, args ...any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.done = append(f.done, fmt.Sprintf(format, args...))
}

func (f *Forge) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	given := r.Header.Get("Private-Token")
	if _, password, ok := r.BasicAuth(); ok {
		given = password
	} else if _, token, ok := strings.Cut(r.Header.Get("Authorization"), " "); ok {
		given = token
	}
	known := given == Token
	path, isAPI := r.URL.Path, r.Host == "api.github.com"
	for _, top := range []string{"/api/v1", "/api/v3", "/api/v4", "/api"} {
		if rest, ok := strings.CutPrefix(path, top); ok {
			path, isAPI = rest, true
		}
	}
	reads := r.Method == http.MethodGet && !strings.Contains(r.URL.RawQuery, "receive-pack") || strings.HasSuffix(path, "/git-upload-pack")
	switch {
	// As at the real ones, a wrong token is turned down even where none is needed.
	case !known && (given != "" || !reads || !strings.Contains(path, "/"+Public)):
		w.Header().Set("WWW-Authenticate", `Basic realm="forge"`)
		http.Error(w, `{"message": "Bad credentials"}`, http.StatusUnauthorized)
	case isAPI && path == "/graphql":
		f.graphQL(w, r)
	case isAPI:
		f.rest(w, r, path)
	default:
		body, _ := io.ReadAll(r.Body) // CGI takes no chunks
		r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
		backend := cgi.Handler{Path: "/usr/bin/git", Args: []string{"http-backend"}, Env: []string{"GIT_HTTP_EXPORT_ALL=1", "GIT_PROJECT_ROOT=" + f.root}}
		backend.ServeHTTP(w, r)
	}
}

func (f *Forge) rest(w http.ResponseWriter, r *http.Request, path string) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Oauth-Scopes", "repo, read:org")
	if r.Method != http.MethodGet {
		f.did("%s %s", r.Method, path)
	}
	answer := map[string]any{"login": "dev", "path": path, "seen": r.Header.Get("Authorization")}
	if strings.HasPrefix(path, "/repositories/") {
		answer["full_name"] = map[string]string{"1": App, "2": Secret}[strings.Split(path, "/")[2]]
	} else if strings.HasPrefix(path, "/projects/") {
		answer["path_with_namespace"] = map[string]string{"1": App, "2": Secret}[strings.Split(path, "/")[2]]
	}
	_ = json.NewEncoder(w).Encode(answer)
}

// SSH starts sshd on a port of host's, for the machine's user with this public key. It
// serves a bare repository called App, and returns its own line for known_hosts.
func SSH(t *testing.T, m *rig.Machine, host string, port int, publicKey string) string {
	t.Helper()
	server := m.In(m.Mkdir(m.Elsewhere + "/" + host))
	server.Outside("ssh-keygen -q -t ed25519 -N '' -f host_key && git init -q --bare -b main " + App + ".git").OK()
	server.Write("authorized_keys", fmt.Sprintf(`command="cd %s && exec git-shell -c \"$SSH_ORIGINAL_COMMAND\"" %s`, server.Dir, publicKey))
	config := server.Write("sshd_config", fmt.Sprintf("ListenAddress %s:%d\nHostKey %s\nAuthorizedKeysFile %s\nPidFile none\nStrictModes no\n"+
		"PasswordAuthentication no\nKbdInteractiveAuthentication no\n", m.World.Address(host), port, server.Path("host_key"), server.Path("authorized_keys")))
	m.World.Start(rig.Tool(t, "sshd"), "-D", "-e", "-f", config).Expect("Server listening")
	if port != 22 {
		host = fmt.Sprintf("[%s]:%d", host, port)
	}
	return host + " " + server.Read("host_key.pub")
}

// Agent makes the key ~/.ssh/NAME for each name, and starts an ssh-agent that holds them.
func Agent(m *rig.Machine, names ...string) {
	socket := m.Elsewhere + "/agent.sock"
	m.Start("ssh-agent", "-D", "-a", socket).Expect("Agent pid")
	m.Setenv("SSH_AUTH_SOCK", socket)
	m.Mkdir("~/.ssh")
	for _, name := range names {
		m.Outside(fmt.Sprintf(`ssh-keygen -q -t ed25519 -N "" -C %s -f ~/.ssh/%[1]s && ssh-add -q ~/.ssh/%[1]s`, name)).OK()
	}
}
