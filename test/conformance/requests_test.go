package conformance

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"testing"

	"paddock/test/rig"
)

func TestRequestRules(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	secure, plain := m.World.HTTPS("api.test", rig.Text("served")), m.World.HTTP("api.test", rig.Text("served"))
	ssh := m.World.TCP("api.test:22", rig.Echo)
	m.Policy(`{"network": {"allowedDomains": ["api.test"],
		"rules": [{"host": "api.test", "allow": ["GET /repos/**"], "deny": ["* /repos/*/*/keys/**"]}]}}`)
	for _, tt := range []struct{ method, url, refusal string }{
		{"GET", "https://api.test/repos/a/b", ""},
		{"GET", "http://api.test/repos/a/b", ""},
		{"POST", "https://api.test/repos/a/b", "allow list"},
		{"GET", "http://api.test/repos/../user", "allow list"},
		{"GET", "https://api.test/repos/a/b//%6beys/1", `deny "* /repos/*/*/keys/**"`},
	} {
		got := m.Inside("curl -sS --path-as-is -w ' %{http_code}' -X " + tt.method + " " + tt.url).OK()
		why := m.Paddock("why", "host", tt.method+" "+tt.url)
		if tt.refusal == "" {
			got.Is("served 200")
			why.OK()
		} else {
			got.Prints(" 403", tt.refusal, "base.json:2")
			why.Exits(1).Prints(tt.refusal)
		}
	}
	m.Inside("echo SSH-2.0-x | curl -sS telnet://api.test:22").Says("nothing but HTTP")
	byAddress := "curl -sS -X POST --resolve api.test:443:" + m.World.Address("api.test") + " https://api.test"
	m.Inside(byAddress, "--allow-host", m.World.Address("api.test")).Lacks("served")
	if got := len(secure.Requests()) + len(plain.Requests()) + ssh.Connections(); got != 2 {
		t.Errorf("the host was reached %d times, want only by the two allowed requests", got)
	}
}

// requestsGitServer runs git's own CGI program as the user, who owns the repository.
const requestsGitServer = `
import http.server, os, subprocess, sys
class Git(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        path, _, query = self.path.partition("?")
        env = dict(os.environ, GIT_PROJECT_ROOT=os.environ["HOME"], GIT_HTTP_EXPORT_ALL="1", REMOTE_USER="me", PATH_INFO=path,
                   QUERY_STRING=query, REQUEST_METHOD=self.command, CONTENT_TYPE=self.headers.get("Content-Type", ""))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.wfile.write(b"HTTP/1.0 200 OK\r\n" + subprocess.run(["git", "http-backend"], env=env, input=body, stdout=-1).stdout)
    do_POST = do_GET
server = http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Git)
print("ready", flush=True)
server.serve_forever()
`

func TestGitWithASecretAndFetchOnly(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write("~/origin/README", "hello")
	m.Repo("~/origin")
	port := strconv.Itoa(m.FreePort())
	m.Start("python3", "-c", requestsGitServer, port).Expect("ready")
	backend := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "127.0.0.1:" + port})
	backend.Transport = m.Client().Transport
	m.World.HTTPS("git.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != secretValue {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, r)
	}))
	m.Setenv("API_TOKEN", secretValue)
	const clone = `cd /tmp && git clone -q "https://me:$API_TOKEN@git.test/origin/.git" copy && cd copy && git fetch && cat README && `
	flag := []string{"--secret", "API_TOKEN=git.test"}

	m.Inside(clone+"git push -q origin HEAD:first", flag...).OK().Is("hello")
	m.Policy(`{"network": {"rules": [{"host": "git.test", "git": "fetch-only"}]}}`)
	m.Inside(clone+"git push -q origin HEAD:second", flag...).Fails().Is("hello").Says("remote: paddock:", "fetch-only", "403")
	m.Outside("git -C ~/origin branch").OK().Prints("first").Lacks("second")
}
