// Package server tests the real paddockd, as an ordinary user.
package server

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"paddock/test/rig"
	"paddock/test/served"
)

func TestMain(m *testing.M) { rig.Main(m) }

// box is a sandbox whose checks fail the test.
type box struct {
	*served.Sandbox
	t *testing.T
}

func create(t *testing.T, s *served.Server, request string) box {
	t.Helper()
	b, err := s.Create(request)
	if err != nil {
		t.Fatalf("%v\n%s", err, s.Stderr())
	}
	return box{b, t}
}

func (b box) prints(line, want string) {
	b.t.Helper()
	if got, err := b.Run(line); err != nil || strings.TrimSpace(got) != want {
		b.t.Fatalf("%s: got %q, %v; want %q\n%s", line, got, err, want, b.Server.Stderr())
	}
}

// fails wants the line to have run, and to end for that reason.
func (b box) fails(line, reason string) {
	b.t.Helper()
	if got, err := b.Run(line); err == nil || !strings.Contains(err.Error(), reason) {
		b.t.Fatalf("%s: got %q, %v; want a failure with %q", line, got, err, reason)
	}
}

func want(t *testing.T, got served.Answer, status int, text string) {
	t.Helper()
	if got.Status != status || !strings.Contains(got.Body, text) {
		t.Errorf("got %d %.300q, want %d with %q", got.Status, got.Body, status, text)
	}
}

func TestSandboxesSeeOnlyTheirOwn(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	private := m.Write("~/private", "the operator's")
	s := served.Start(t, m.With("SERVER_ONLY=made-up"))
	first, second := create(t, s, `{"envVars": {"MINE": "1"}}`), create(t, s, `{}`)

	first.prints(`echo mine >~/file; echo mine >/tmp/file; echo $(id -un) $PWD $MINE $(cat file /tmp/file)`, "user /home/user 1 mine mine")
	second.prints(`ls -A ~ /tmp | xargs; echo $MINE`, "/home/user: /tmp:")
	first.prints(fmt.Sprintf(`ls -d %s %s %s /usr 2>/dev/null; env | grep -c -e SERVER_ONLY -e %s; true`, private, s.State, m.Home, served.Key), "/usr\n0")
	first.fails(`touch /usr/file`, "exit status 1")

	// A link means inside what it means to the sandbox.
	first.prints(fmt.Sprintf(`ln -s %s outward; ln -s /tmp/file inward`, private), "")
	want(t, first.Envd("GET", "/files?path=inward", "", nil), 200, "mine")
	want(t, first.Envd("GET", "/files?path=outward", "", nil), 404, `"code":404`)
	want(t, first.Envd("POST", "/files?path=outward", "application/octet-stream", strings.NewReader("changed")), 404, `"code":404`)
	m.WantFile(private, "the operator's")
}

func TestBadInput(t *testing.T) {
	t.Parallel()
	s := served.Start(t, rig.New(t))
	b := create(t, s, `{}`)
	wrong := &served.Sandbox{Server: s, ID: b.ID, Token: "wrong"}
	stream := func(body []byte) served.Answer {
		return b.Envd("POST", "/process.Process/Start", "application/connect+json", bytes.NewReader(body))
	}
	want(t, s.Do("GET", "/health", nil), 200, "ok")
	want(t, s.API("GET", "/metrics", ""), 200, `paddockd_sandboxes{state="running"} 1`)
	want(t, s.Do("GET", "/metrics", nil), 401, `"code":401`)
	want(t, s.Do("GET", "/v2/sandboxes", nil, "X-API-Key", "e2b_00"), 401, `"code":401`)
	want(t, wrong.Envd("GET", "/files?path=/etc/hosts", "", nil), 401, `"code":401`)
	want(t, s.Do("GET", "/files?path=/etc/hosts&signature=v1_x", nil), 401, "signature")
	want(t, b.Envd("GET", "/files?path=/etc/hosts", "", nil), 200, "localhost")
	want(t, b.Envd("GET", "/files?path=../../../etc/hosts", "", nil), 400, "leaves the sandbox")
	want(t, b.Envd("GET", "/files?path=/dev/zero", "", nil), 400, "not a regular file")
	want(t, b.Envd("GET", "/files?path=/etc/hosts&username=root", "", nil), 400, "not supported")
	want(t, b.Envd("POST", "/files?path=/usr/file", "application/octet-stream", strings.NewReader("x")), 403, "read-only")
	want(t, b.Envd("POST", "/filesystem.Filesystem/Stat", "application/json", strings.NewReader("{")), 400, "invalid_argument")
	want(t, stream([]byte{0, 0x7f, 0, 0, 0}), 200, "resource_exhausted")
	want(t, stream(served.Frame(`{"process"`)), 200, "malformed JSON")
	want(t, stream(served.Frame(`{"process": {"cmd": "true", "cwd": "absent"}}`)), 200, "invalid_argument")
	want(t, s.API("POST", "/sandboxes", `{"timeout": "soon"}`), 400, "malformed JSON")
	want(t, s.API("POST", "/sandboxes", `{"mcp": {}}`), 400, "not supported")
	want(t, s.API("POST", "/sandboxes", `{"templateID": "absent"}`), 404, "there are: base")
	want(t, s.API("POST", "/sandboxes", `{"network": {"allowOut": ["api.test"]}}`), 400, "denyOut")
	want(t, b.API("POST", "/snapshots", `{}`), 501, "not supported")
	b.prints("echo still here", "still here")
}

func TestKeysAndStart(t *testing.T) {
	t.Parallel()
	m, paddockd := rig.New(t), served.Binary(t)
	m.Exec(paddockd, "serve", "--driver", "kubernetes").Exits(125).Says("needs --image")
	m.Exec(paddockd, "serve", "--policy", m.Write("~/ask.json", `{"network": {"unlisted": "ask"}}`)).Exits(125).Says("does not support")

	pair := m.World.CA.Issue("127.0.0.1")
	der, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	p := m.Start(paddockd, "serve", "--listen", "127.0.0.1:0",
		"--tls-cert", m.Write("~/cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}))),
		"--tls-key", m.Write("~/key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))))
	rig.Eventually(t, "the key is printed", func() bool { return strings.Count(p.Stdout(), "\n") == 2 })
	_, first, _ := strings.Cut(strings.TrimSpace(p.Stdout()), "E2B_API_KEY=")
	s := &served.Server{Process: p, URL: p.ExpectMatch(`"url":"(https:[^"]+)"`)[1], Client: m.Client()}
	post := func(key string) served.Answer { return s.Do("POST", "/sandboxes", nil, "X-API-Key", key) }
	want(t, post(first), 201, "sandboxID")
	m.Exec(paddockd, "serve", "--listen", "127.0.0.1:0").Exits(125).Says("another folder")
	clientOf(m, strings.Replace(s.URL, "127.0.0.1", "localhost", 1)).Exec(remotely("true")...).Exits(125).Says("trust its issuer")

	blue := m.Exec(paddockd, "key", "add", "blue", "--max-running", "1").OK().Out()
	want(t, s.Do("GET", "/v2/sandboxes", nil, "X-API-Key", blue), 200, "[]")
	want(t, post(blue), 201, "sandboxID")
	want(t, post(blue), 429, "quota")
	m.Outside(fmt.Sprintf("grep -rl -e %s -e %s ~/.local/state", blue, first)).Exits(1)
	var keys []struct{ ID, Team string }
	m.Exec(paddockd, "key", "list", "--json").OK().Lacks(blue).JSON(&keys)
	m.Exec(paddockd, "key", "rm", keys[0].ID).OK()
	want(t, post(blue), 401, `"code":401`)

	p.Signal(syscall.SIGTERM)
	p.Wait().OK().Says("shutting down").Lacks(blue)
}

func TestEgress(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	echo := m.World.HTTPS("api.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "api ", r.Header.Get("X-Plain"), " ", r.Header.Get("Authorization"))
	}))
	m.World.HTTPS("open.test", rig.Text("open"))
	m.World.HTTPS("denied.test", rig.Text("denied"))
	m.World.Point("corp.test", "10.9.8.7")
	m.World.HTTPS("corp.test", rig.Text("corp"))
	onHost := m.ServeTCP("tcp", rig.MachineAddress+":0", rig.Greet("host"))
	const token = "made-up-token-0123456789"
	m.Write("~/token", token)
	m.Write("~/templates/agent.json", `{"secrets": {"TOKEN": {"from": "file:~/token", "hosts": ["api.test"]}}}`)
	s := served.Start(t, m, "--templates", m.Path("~/templates"),
		"--policy", m.Write("~/policy.json", `{"network": {"deniedDomains": ["denied.test"]}}`))
	b := create(t, s, `{"templateID": "agent"}`)
	const get = "curl -sS https://"

	b.prints(get+"open.test", "open")
	m.Outside(get + "corp.test && " + get + "denied.test").OK()
	want(t, b.API("PUT", "/network", fmt.Sprintf(`{"denyOut": ["0.0.0.0/0"], "allowOut": ["api.test", "denied.test", "corp.test", %q],
		"rules": {"api.test": [{"transform": {"headers": {"X-Plain": "set", "Authorization": "Bearer ${e2b.secrets.TOKEN}"}}}]}}`, rig.MachineAddress)), 204, "")
	for _, host := range []string{"open.test", "denied.test", "corp.test", fmt.Sprintf("%s:%d", rig.MachineAddress, onHost.Port)} {
		b.fails(get+host, "exit status")
	}
	b.prints(`test "$(`+get+`api.test)" = "api set Bearer $TOKEN" && test "$TOKEN" != `+token, "")
	if got := echo.Requests()[0].Header.Get("Authorization"); got != "Bearer "+token || onHost.Connections() > 0 {
		t.Errorf("the host got %q, and the server's own address %d connections", got, onHost.Connections())
	}
	want(t, b.API("PUT", "/network", `{"rules": {"open.test": [{"transform": {"headers": {"A": "${e2b.secrets.TOKEN}"}}}]}}`), 400, "no secret")
	want(t, b.API("PUT", "/network", `{}`), 204, "")
	b.prints(get+"open.test; "+get+"api.test", "openapi")
}

func TestLimitsEndProcessesAndKeepFiles(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	s := served.Start(t, m, "--disk", "4M", "--policy", m.Write("~/policy.json", `{"limits": {"memory": "64M", "pids": 40}}`))
	b := create(t, s, `{}`)
	b.prints(`echo kept >file; test $(ulimit -u) -lt 80`, "")
	b.fails(`(head -c 200M /dev/zero; sleep 600) | tail -c 200M`, "memory limit")
	b.fails(`mkdir closed; for i in 1 2 3; do head -c 2M /dev/zero >closed/$i; done; chmod 0 closed; sleep 600`, "disk limit")
	b.prints(`cat file`, "kept")
	want(t, b.Envd("POST", "/files?path=more", "application/octet-stream", bytes.NewReader(make([]byte, 100))), 507, `"code":507`)
	want(t, b.API("DELETE", "", ""), 204, "")
	m.WantAbsent(s.State + "/sandboxes/" + b.ID)
}

func TestRestartAfterKill(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	s := served.Start(t, m)
	running, paused, doomed := create(t, s, `{"timeout": 3600}`), create(t, s, `{}`), create(t, s, `{}`)
	marker := "idle-" + running.ID
	for _, b := range []box{running, paused} {
		b.prints(`echo home >file; echo tmp >/tmp/file; (exec -a `+marker+` sleep 600) &>/dev/null &`, "")
	}
	rig.Eventually(t, "both have a process", func() bool { return len(rig.Pids(marker)) >= 2 })
	want(t, paused.API("POST", "/pause", ""), 204, "")
	want(t, doomed.API("POST", "/timeout", `{"timeout": 1}`), 204, "")
	s.Signal(syscall.SIGKILL)
	s.Wait()
	rig.Eventually(t, "no process is left", func() bool { return len(rig.Pids(marker)) == 0 })
	orphan := m.Write(s.State+"/sandboxes/orphan/home/file", "")

	*s = *served.Start(t, m)
	m.WantAbsent(orphan)
	running.prints("cat file /tmp/file", "home\ntmp")
	want(t, paused.Envd("GET", "/health", "", nil), 502, "was not found")
	want(t, paused.API("POST", "/connect", ""), 201, paused.Token)
	paused.prints("cat file /tmp/file", "home\ntmp")
	rig.Eventually(t, "the timeout fires", func() bool { return doomed.API("GET", "", "").Status == http.StatusNotFound })
	m.WantAbsent(s.State + "/sandboxes/" + doomed.ID)
}
