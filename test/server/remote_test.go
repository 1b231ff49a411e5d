package server

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"

	"paddock/test/rig"
	"paddock/test/served"
)

// clientOf returns the machine with a server chosen.
func clientOf(m *rig.Machine, url string) *rig.Machine {
	return m.With("PADDOCK_SERVER="+url, "PADDOCK_API_KEY="+served.Key)
}

func remotely(line string, flags ...string) []string {
	return append(append([]string{"paddock", "run", "--boundary", "remote"}, flags...), "--", "sh", "-c", line)
}

func wantNoSandbox(t *testing.T, s *served.Server) {
	t.Helper()
	want(t, s.API("GET", "/v2/sandboxes", ""), 200, "[]")
}

func TestRemoteRunComesBackAsAStage(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	s := served.Start(t, m)
	m = clientOf(m, s.URL)
	for _, name := range []string{"edited", "removed", "both", "old/sent", "tracked.log", "caf\xe9"} {
		m.Write(name, "first\n")
	}
	m.Script("tool", "echo tool ran")
	m.Repo(".")
	m.Write(".gitignore", "*.log\nbuild/\n")
	for _, name := range []string{".env", "key.pem", "old/unsent.log", "build/big"} {
		m.Write(name, "stays here\n")
	}
	m.Symlink("~/.gitconfig", "link")
	m.Exec("git", "remote", "add", "origin", "https://user:made-up-token@git.test/r").OK()

	m.Exec(remotely(`set -e; ./tool; cat tracked.log caf*; ! grep -rs -e 'stays here' -e made-up-token . || exit 1; test -L link; test ! -e link
		echo second >>edited; git commit -qm remote edited; git status --short >/dev/null; echo theirs >both; rm -r removed old
		mkdir -p new/deep; echo made >new/deep/file; chmod 4711 new/deep/file; ln -s /etc/passwd new/link
		echo planted >.git/hooks/pre-commit; echo planted >.env; sleep 600 & exit 7`, "--deny-read", "*.pem")...).
		Exits(7).Prints("tool ran\nfirst\nfirst").Says("staged changes")
	wantNoSandbox(t, s)
	m.WantFile("edited", "first\n")
	m.Paddock("diff").OK().Prints("+second", "new/deep/file", "removed").Lacks("unsent.log", "key.pem")

	m.Write("both", "mine\n")
	m.Paddock("apply").Exits(1).Says("both")
	m.Paddock("discard", "--", "both").OK()
	m.Paddock("apply").OK().Says("held back .git/hooks", "held back .env")
	m.Outside(`cat edited both .env old/unsent.log; git log -1 --format=%s; git status --short edited; stat -c %a new/deep/file; readlink new/link`).OK().
		Is("first\nsecond\nmine\nstays here\nstays here\nremote\n711\n/etc/passwd")
	for _, name := range []string{"removed", "old/sent", ".git/hooks/pre-commit"} {
		m.WantAbsent(name)
	}
	m.Paddock("undo").OK()
	m.WantFile("old/sent", "first\n")
}

func TestRemoteEditsDuringTheRunConflict(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m = clientOf(m, served.Start(t, m).URL)
	for _, name := range []string{"sub/edited", "sub/deleted", "sub/touched", "other/above"} {
		m.Write(name, "first\n")
	}
	m.Repo(".")
	m = m.In(m.Path("sub"))
	p := m.Start(remotely(`for f in edited deleted touched ../other/above; do echo theirs >$f; done; echo ready; read _`)...)
	p.Expect("ready")
	m.Outside(`echo mine >edited; rm deleted; touch touched`).OK()
	p.Send("\n")
	p.Wait().OK()
	m.Paddock("apply").Exits(1).Says("edited", "deleted").Lacks("touched")
	m.Paddock("discard", "--", "edited", "deleted").OK()
	m.Paddock("apply").OK().Says("read-only")
	m.WantFile("touched", "theirs\n")
	m.WantFile("../other/above", "first\n")
}

func TestRemoteStreamsSignalsAndTerminal(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	s := served.Start(t, m)
	m = clientOf(m, s.URL)
	m.Write("file", "content")
	m.Stdin(strings.Repeat("line\n", 600_000)).Exec(remotely(`wc -l; echo aside >&2; echo $SET ${PADDOCK_API_KEY:-none}`, "-e", "SET=1", "-q")...).
		OK().Is("600000\n1 none").Says("aside")
	m.Exec("paddock", "run", "--boundary", "remote", "absent").Exits(127).Says("command not found")
	m.Exec(remotely(`kill -USR1 $$`)...).Exits(128 + int(syscall.SIGUSR1))
	m.Exec(remotely(`sleep 600`, "--timeout", "100ms")...).Exits(124).Says("time limit")
	m.Outside(`paddock run --boundary remote yes | head -1`).OK().Is("y")

	p := m.Start(remotely(`trap 'exit 9' TERM; echo ready; sleep 600 & wait`)...)
	p.Expect("ready")
	p.Signal(syscall.SIGTERM)
	p.Wait().Exits(9)

	terminal := m.TerminalOfSize(30, 100, remotely(`stty size; read word; echo "got $word"
		until [ "$(stty size)" = "40 120" ]; do sleep 0.1; done; echo kept >made; echo resized; exec sleep 600`)...)
	terminal.Expect("sending [")
	terminal.Expect("30 100")
	terminal.Send("typed" + rig.Enter)
	terminal.Expect("got typed")
	terminal.Resize(40, 120)
	terminal.Expect("resized")
	terminal.Send(rig.CtrlC)
	terminal.Wait().Exits(130)
	m.Paddock("diff").OK().Prints("+kept")
	wantNoSandbox(t, s)
}

func TestRemoteTakesThePolicyAlong(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	api := m.World.HTTPS("api.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("Authorization")) }))
	for _, name := range []string{"open.test", "unlisted.test", "banned.test"} {
		m.World.HTTPS(name, rig.Text("reached "+name))
	}
	m.Write("~/templates/keyed.json", fmt.Sprintf(`{"secrets": {"OWN": {"from": "file:%s", "hosts": ["api.test:443"]}}}`, m.Write("~/own", "made-up-operator-token")))
	s := served.Start(t, m, "--templates", m.Path("~/templates"), "--policy", m.Write("~/operator.json", `{"network": {"deniedDomains": ["banned.test"]}}`))
	const token = "made-up-token-0123456789"
	m = clientOf(m, s.URL).With("TOKEN=" + token)
	create(t, s, `{}`).prints("curl -sS https://unlisted.test", "reached unlisted.test")
	m.Policy(`{"boundary": "remote", "secrets": {"TOKEN": {"from": "env:TOKEN", "hosts": ["api.test"]}},
		"network": {"allowedDomains": ["open.test", "banned.test"], "rules": [{"host": "api.test", "allow": ["GET /read"]}]}}`)

	m.Exec("paddock", "run", "sh", "-c", `for host in open unlisted banned; do curl -s https://$host.test; done; env
		curl -sS -H "Authorization: Bearer $TOKEN" https://api.test/read; curl -s https://api.test/write; true`).
		OK().Prints("reached open.test", "Bearer ").Lacks(token, "reached unlisted", "reached banned")
	if got := api.Requests(); len(got) != 1 || got[0].Header.Get("Authorization") != "Bearer "+token {
		t.Errorf("the host got %v", got)
	}
	provider := m.World.HTTPS("api.anthropic.com", rig.Text("answer"))
	m.With("ANTHROPIC_API_KEY="+token+"-key").Exec(remotely(`env; curl -sS -H "X-Api-Key: $ANTHROPIC_API_KEY" https://api.anthropic.com`, "--profile", "claude")...).
		OK().Prints("answer").Lacks(token, m.Home+"/")
	if got := provider.Requests()[0].Header.Get("X-Api-Key"); got != token+"-key" {
		t.Errorf("the provider got %q", got)
	}
	m.Exec("grep", "-rl", token, m.Path("~/.local")).Exits(1)
	m.Exec(remotely(`curl -s https://open.test`, "--no-network")...).Fails()

	for _, rule := range [][]string{{"--allow-read", "/usr/share"}, {"-p", "3000"}, {"--allow-host", "localhost:5432"}, {"--image", "debian:12"}} {
		m.Exec(remotely("echo ran", rule...)...).Exits(125).Says("the remote boundary cannot honour").Lacks("ran\n")
	}
	m.Exec("paddock", "start").Exits(125).Says("paddock run")
	for variable, said := range map[string]string{
		"PADDOCK_SERVER=": "needs PADDOCK_SERVER", "PADDOCK_SERVER=server:7420": "not a plain http", "PADDOCK_API_KEY=wrong": "does not take the key",
		"PADDOCK_SERVER=http://server.test": "in clear text", "PADDOCK_TEMPLATE=absent": "there are: base, keyed", "PADDOCK_TEMPLATE=keyed": "has a secret for",
		fmt.Sprint("PADDOCK_SERVER=http://127.0.0.1:", m.FreePort()): "connection refused",
	} {
		m.With(variable).Exec(remotely("true")...).Exits(125).Says(said)
	}
}

func TestRemoteKeepsChangesPastALimit(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	s := served.Start(t, m, "--disk", "4M")
	m = clientOf(m, s.URL)
	m.Exec(remotely(`echo kept >made; for i in 1 2 3; do head -c 2M /dev/zero >/tmp/$i; done; sleep 600`)...).Exits(125).Says("disk limit", "staged changes: 1")
	m.Paddock("apply").OK()
	m.WantFile("made", "kept\n")

	m.Outside("head -c 5M /dev/zero >large").OK()
	m.Exec(remotely("echo ran")...).Exits(125).Says("cannot send the project").Lacks("ran\n")
	wantNoSandbox(t, s)
}

// line is a way to a server that a test can cut.
type line struct {
	url  string
	mu   sync.Mutex
	down bool
	open []net.Conn
}

func newLine(m *rig.Machine, s *served.Server) *line {
	l := &line{}
	relay := m.ServeTCP("tcp", "127.0.0.1:0", func(near net.Conn) {
		l.mu.Lock()
		down, address := l.down, strings.TrimPrefix(s.URL, "http://")
		l.open = append(l.open, near)
		l.mu.Unlock()
		far, err := m.Dial("tcp", address)
		if err != nil {
			return
		}
		defer far.Close()
		if !down {
			go func() {
				_, _ = io.Copy(far, near)
				_ = far.Close()
			}()
			_, _ = io.Copy(near, far)
		}
	})
	l.url = fmt.Sprint("http://127.0.0.1:", relay.Port)
	return l
}

func (l *line) set(down bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.down = down; down {
		for _, conn := range l.open {
			_ = conn.Close()
		}
	}
}

func TestRemoteLosesNoChange(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	s := served.Start(t, m)
	l := newLine(m, s)
	m = clientOf(m, l.url)
	begin := func(name string) *rig.Process {
		p := m.Start(remotely(`echo `+name+` >`+name+`; echo ready; read _; exit 3`, "--name", name)...)
		p.Expect("ready")
		return p
	}

	p := begin("dropped")
	m.Paddock("apply").Exits(125).Says("still running")
	l.set(true)
	p.Expect("the connection dropped")
	l.set(false)
	p.Expect("connected again")
	p.Send("\n")
	p.Wait().Exits(125).Says("exited with 3", "staged changes: 1")
	m.Paddock("apply").OK()
	m.WantFile("dropped", "dropped\n")

	p = begin("stranded")
	l.set(true)
	p.Expect("the connection dropped")
	p.Signal(syscall.SIGINT)
	p.Wait().Exits(125).Says("still on", "paddock diff stranded")
	m.With("PADDOCK_SERVER=").Paddock("apply").Exits(125).Says("still on")
	l.set(false)
	m.Paddock("apply").OK()
	m.WantFile("stranded", "stranded\n")

	// Both ends are killed, and the lease runs out.
	p = begin("killed")
	p.Signal(syscall.SIGKILL)
	p.Wait()
	_, id, _ := strings.Cut(s.API("GET", "/v2/sandboxes", "").Body, `"sandboxID":"`)
	id, _, _ = strings.Cut(id, `"`)
	want(t, s.API("POST", "/sandboxes/"+id+"/timeout", `{"timeout": 0}`), 204, "")
	rig.Eventually(t, "it is paused", func() bool { return strings.Contains(s.API("GET", "/sandboxes/"+id, "").Body, `"state":"paused"`) })
	s.Signal(syscall.SIGKILL)
	s.Wait()
	again := served.Start(t, m)
	l.mu.Lock()
	*s = *again
	l.mu.Unlock()
	m.Paddock("diff").OK().Prints("+killed")
	wantNoSandbox(t, s)
	m.Outside("find ~/.local/state/paddock/remote -type f").OK().Is("")
}
