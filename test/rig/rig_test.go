package rig_test

import (
	"fmt"
	"os"
	"testing"

	"paddock/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func TestTheUserIsOrdinary(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	if m.UID == 0 {
		t.Fatal("the user is root")
	}
	m.Outside("id -un; id -u; pwd; echo ~dev").OK().Is(fmt.Sprintf("dev\n%d\n%s\n%s", m.UID, m.Project, m.Home))
	m.Outside("grep ^Cap /proc/self/status").Prints("CapEff:\t0000000000000000", "CapInh:\t0000000000000000")
	m.Stdin("typed").Outside("cat /dev/stdin >/dev/stderr").OK().Says("typed")
	m.Paddock("--version").OK().Prints("paddock")
	rig.New(t, rig.AsRoot()).Outside("id -u; touch file").OK().Is("0")
}

func TestMachinesShareNoFiles(t *testing.T) {
	t.Parallel()
	one, other := rig.New(t), rig.New(t)
	for _, path := range []string{"/etc/paddock/policy.json", "/tmp/a/b", "/run/a", "~/a/b"} {
		one.Write(path, "one")
		one.Outside("cat " + path).OK().Is("one")
		other.WantAbsent(path)
	}
	one.Repo(".")
	one.Outside("touch ~/a/c && git commit --allow-empty -m second").OK()
}

func TestTheWorldServesNames(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	server := m.World.HTTPS("api.test", rig.Text("secure"))
	m.World.Point("corp.test", "10.1.2.3")
	m.World.HTTP("corp.test:8080", rig.Text("private"))
	m.World.Point("six.test", "2001:db8::6")
	m.World.TCP("six.test:25", rig.Greet("220 ready"))

	m.Outside("curl -sS -w ' %{http_version}' https://api.test/path").OK().Is("secure 2")
	m.Outside("curl -sS corp.test:8080").OK().Is("private")
	m.Outside("socat -u TCP6:six.test:25 -").OK().Is("220 ready")
	m.Outside("curl -sS https://missing.test").Fails()
	if got := server.Requests(); len(got) != 1 || got[0].URL.Path != "/path" || !m.World.Asked("missing.test") {
		t.Errorf("requests = %v, queries = %v", got, m.World.Queries())
	}

	m.Write("index.html", "real")
	m.World.Start("python3", "-m", "http.server", "--bind", m.World.Address("real.test"), "80")
	if got := m.Get("http://real.test"); got != "real" {
		t.Errorf("the real server sent %q", got)
	}
}

func TestTheMachineHasALoopback(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Outside("curl -sS " + m.ServeHTTP(rig.Text("local")).URL).OK().Is("local")
	m.ServeTCP("unix", "/run/service.sock", rig.Echo)
	m.Outside("echo back | socat -t 60 - UNIX:/run/service.sock").OK().Is("back")
}

func TestATerminalIsInteractive(t *testing.T) {
	t.Parallel()
	terminal := rig.New(t).Terminal("sh", "-c", "stty size; read line; stty size; exec cat")
	terminal.Expect("24 80")
	terminal.Resize(30, 100)
	terminal.Send(rig.Enter)
	terminal.Expect("30 100")
	terminal.Send(rig.CtrlD)
	terminal.Wait().OK()
}

func TestNothingOutlivesAMachine(t *testing.T) {
	t.Parallel()
	var home string
	t.Run("machine", func(t *testing.T) {
		m := rig.New(t)
		home = m.Home
		m.Outside("mkdir -p a/b && chmod 0 a; setsid sh -c 'while sleep 1; do :; done' " + home + "/ &").OK()
		rig.Eventually(t, "the detached process", func() bool { return len(rig.Pids(home+"/")) > 0 })
	})
	if _, err := os.Stat(home); err == nil || len(rig.Pids(home+"/")) > 0 {
		t.Errorf("left behind: home (%v), processes %v", err, rig.Pids(home+"/"))
	}
}
