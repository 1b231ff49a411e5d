package conformance

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"paddock/internal/boundary"
	"paddock/test/rig"
)

// sandboxesStart starts a long-lived sandbox and returns its name.
func sandboxesStart(t *testing.T, m *rig.Machine, flags ...string) string {
	t.Helper()
	name := m.Paddock(append([]string{"start"}, flags...)...).OK().Matches(`^[\w.-]+\n$`).Out()
	t.Cleanup(func() { m.Paddock("stop", name) })
	return name
}

func sandboxesExec(m *rig.Machine, name, line string) rig.Result {
	return m.Paddock("exec", name, "--", "sh", "-c", line)
}

type sandboxesEntry struct {
	Name, State, Project, Command string
	PID                           int
}

func sandboxesList(m *rig.Machine) (entries []sandboxesEntry) {
	m.Paddock("ps", "--json").OK().JSON(&entries)
	return entries
}

func TestLongLivedSandbox(t *testing.T) {
	t.Parallel()
	rig.Needs(t, boundary.OwnRoot)
	m := rig.New(t)
	m.Repo(".")
	// The pipe ends only if the supervisor lets go of every copy.
	name := m.Outside("paddock start -e KEPT=yes 2>&1 5>&1 | cat").OK().Matches(`^project-\w{4}\n$`).Out()
	if got := sandboxesList(m); len(got) != 1 || got[0].Name != name || got[0].Project != m.Project || got[0].State != "running" {
		t.Fatalf("ps lists %+v", got)
	}
	sandboxesExec(m, name, "echo state >/tmp/kept; exit 7").Exits(7)
	m.Paddock("exec", "--", "cat", "/tmp/kept").OK().Is("state")
	m.Stdin("piped").Paddock("exec", name, "cat").OK().Is("piped")
	m.With("TERM=vt100", "OTHER=no").Paddock("exec", name, "-e", "ONCE=1", "--", "sh", "-c", "echo $KEPT $ONCE $TERM $OTHER").OK().Is("yes 1 vt100")
	m.In(m.Mkdir("sub")).Paddock("exec", "--", "pwd").OK().Is(m.Path("sub"))
	m.In(m.Elsewhere).Paddock("exec", name, "--", "pwd").OK().Is(m.Project)
	m.Paddock("exec", "--", "no-such-program").Exits(127)

	server := m.Script("server", `while :; do echo tick; sleep 0.02; done`)
	m.Outside("paddock exec -- sh -c '" + server + " &' >~/log 2>&1").OK()
	size := len(m.Read("~/log"))
	rig.Eventually(t, "the background process writes on", func() bool { return len(m.Read("~/log")) > size })

	p := m.StartPaddock("exec", "--", terminalSleeper(m, "sleeper"))
	p.Expect("asleep")
	m.Paddock("stop").OK()
	p.Wait().Exits(143).Says("paddock stop")
	if pids := rig.Pids(server); len(pids) > 0 {
		t.Errorf("processes %v outlive the stop", pids)
	}
	m.Paddock("ps", "--json").OK().Is("[]")
	sandboxesExec(m, name, "true").Exits(125).Says(name, "paddock start")
	m.Paddock("log", name, "--json").OK().Prints(`"kind":"start"`, `"kind":"exec"`, `"kind":"exit"`).Lacks("/tmp/kept")
}

func TestStartAndLookUpSayWhatWouldBeRight(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write("bad.json", `{"netwrok": {}}`)
	m.Paddock("start", "--policy", "bad.json").Exits(125).Says("netwrok").Is("")
	m.Paddock("start", "--name", "../up").Exits(125).Says("letters")
	m.Paddock("start", "bash").Exits(125).Says("paddock exec")
	sandboxesStart(t, m, "--name", "web", "--allow-read", rig.Binary())
	m.Paddock("start", "--name", "web").Exits(125).Says("paddock stop web")
	m.Paddock("stop", "wbe").Exits(125).Says(`"wbe"`, "web")
	m.Paddock("stop", "").Exits(125).Says("empty")
	m.Paddock("exec", "web").Exits(125).Says("usage")
	m.In(m.Elsewhere).Paddock("exec", "--", "true").Exits(125).Says(m.Elsewhere, "web")
	for _, command := range []string{"start", "ps", "stop web", "exec web -- true", "clean"} {
		sandboxesExec(m, "web", "paddock "+command).Exits(125).Says("inside of sandbox web")
	}
}

func TestSandboxesShareNothing(t *testing.T) {
	t.Parallel()
	m := rig.New(t).With("TOKEN=made-up-token-0123456789")
	m.World.HTTP("granted.test", rig.Text("hello"))
	m.Policy(`{"secrets": {"TOKEN": {"from": "env:TOKEN", "hosts": ["api.test"]}}}`)
	one, two := sandboxesStart(t, m), sandboxesStart(t, m)

	sandboxesExec(m, one, "touch /tmp/mark /dev/shm/mark; python3 -m http.server 8123 >/dev/null 2>&1 &").OK()
	const fetch = "curl -fsS -o /dev/null http://127.0.0.1:8123"
	rig.Eventually(t, "the server listens", func() bool { return sandboxesExec(m, one, fetch).Code == 0 })
	m.Paddock("allow", "granted.test", "--in", one).OK()
	for _, line := range []string{
		fetch, "test -e /tmp/mark", "test -e /dev/shm/mark", "grep -qa 'http[.]server' /proc/[0-9]*/cmdline", "curl -fsS http://granted.test",
	} {
		sandboxesExec(m, one, line).OK()
		sandboxesExec(m, two, line).Fails()
	}
	if a, b := sandboxesExec(m, one, "echo $TOKEN").OK().Out(), sandboxesExec(m, two, "echo $TOKEN").OK().Out(); a == "" || a == b {
		t.Errorf("the stand-ins are %q and %q", a, b)
	}
}

func TestNoSandboxReachesAControlSocket(t *testing.T) {
	rig.Needs(t, boundary.HostSockets)
	t.Parallel()
	m := rig.New(t)
	const stop = "env -u PADDOCK_SANDBOX paddock stop "
	sandboxesStart(t, m, "--name", "hidden")
	m.Inside("ls ~/.local/state/paddock/run; "+stop+"hidden", "--allow-write", "~").Exits(125).Lacks("hidden.sock")

	// Only Linux tells the supervisor that a caller is in a sandbox.
	rig.Needs(t, boundary.Linux)
	// This one keeps its files where the other has no reason to hide them.
	state := "XDG_STATE_HOME=" + m.Mkdir(m.Elsewhere+"/state")
	sandboxesStart(t, m.With(state), "--name", "exposed")
	socket := m.Elsewhere + "/state/paddock/run/exposed.sock"
	m.Policy(fmt.Sprintf(`{"network": {"allowUnixSockets": [%q]}}`, socket))
	m.Inside("test -S "+socket+" && "+state+" "+stop+"exposed", "--allow-write", m.Elsewhere).Exits(125).Says("cannot reach")

	m.Outside(stop + "hidden").OK()
	m.Outside(state + " " + stop + "exposed").OK()
}

func TestExecShowsRefusalsEachTime(t *testing.T) {
	t.Parallel()
	rig.Needs(t, boundary.AnyTool)
	m := rig.New(t)
	name := sandboxesStart(t, m)
	for range 2 {
		sandboxesExec(m, name, "curl -s http://unlisted.test").Fails().Says("unlisted.test", "allow")
	}
}

// The hint takes longer to work out than curl takes to give up. The kernel tells of the
// attempt in its own time, so one try may miss it.
func TestExecWaitsForTheHintOnAHostsPort(t *testing.T) {
	t.Parallel()
	rig.Needs(t, boundary.PortHints)
	m := rig.New(t)
	server := m.ServeHTTP(rig.Text("host"))
	for range 5 {
		if said := sandboxesExec(m, sandboxesStart(t, m), "exec curl -s "+server.URL).Fails().Stderr; strings.Contains(said, fmt.Sprint("paddock allow localhost:", server.Port)) {
			return
		}
	}
	t.Error("no exec named the remedy")
}

func TestWhyPointsToTheSandboxThatHasAGrant(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Paddock("why", "host", "other.test").Exits(1).Quiet()
	name := sandboxesStart(t, m)
	m.Paddock("allow", "other.test").OK()
	m.Paddock("why", "host", "other.test").Exits(1).Says("--in " + name)
	m.Paddock("why", "host", "other.test", "--in", name).OK().Quiet()
}

func TestExecHasATerminal(t *testing.T) {
	rig.Needs(t, boundary.ExactTerminal)
	t.Parallel()
	m := rig.New(t)
	sleeper, other := terminalSleeper(m, "sleeper"), terminalSleeper(m, "other")
	name := sandboxesStart(t, m)
	shell := newTerminalShell(t, m)
	shell.enter("paddock exec -- sh -c 'stty size; " + other + " &'")
	shell.Expect("24 80")
	shell.wantStatus(0)
	shell.enter("paddock exec " + name + " -- sh -c 'echo $((6*7)); exec $0' $PWD/sleeper")
	shell.Expect("42\r\nasleep")
	shell.Send(rig.CtrlZ)
	shell.wantStatus(148)
	wantStill(t, m, sleeper)
	wantAwake(t, m, other)
	shell.enter("fg")
	wantAwake(t, m, sleeper)
	shell.Send(rig.CtrlC)
	shell.wantStatus(130)
}

func TestKilledExecTakesItsCommandAlong(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	sleeper := terminalSleeper(m, "sleeper")
	name := sandboxesStart(t, m)
	p := m.StartPaddock("exec", name, "--", "sh", "-c", sleeper+"; true")
	p.Expect("asleep")
	wantAwake(t, m, sleeper)
	p.Signal(syscall.SIGKILL)
	rig.Eventually(t, "the command ends", func() bool {
		return len(rig.Pids(sleeper)) == 0 && (rig.Has(boundary.HostProcesses) || !sleeperAnswers(m, sleeper))
	})
	sandboxesExec(m, name, "true").OK()
}

func TestExecAndStopWorkOnARun(t *testing.T) {
	t.Parallel()
	rig.Needs(t, boundary.OwnRoot)
	m := rig.New(t)
	sleeper := terminalSleeper(m, "sleeper")
	shell := newTerminalShell(t, m)
	shell.enter("paddock run --name job sh -c 'echo shared >/tmp/note; exec " + sleeper + "'")
	shell.Expect("asleep")
	sandboxesExec(m, "job", "cat /tmp/note").OK().Is("shared")
	shell.Send(rig.CtrlZ)
	shell.wantStatus(148)
	sandboxesExec(m, "job", "true").Exits(125).Says("suspended", "fg")
	m.Paddock("stop", "job").OK()
	rig.Eventually(t, "all of it ends", func() bool { return len(rig.Pids(sleeper)) == 0 })
}

func TestKilledSupervisorFreesItsName(t *testing.T) {
	t.Parallel()
	rig.Needs(t, boundary.OwnRoot)
	m := rig.New(t, rig.HomeAt(strings.Repeat("a long home ", 12)))
	for range 2 {
		sandboxesStart(t, m, "--name", "web")
		sandboxesExec(m, "web", "true").OK()
		m.Outside(fmt.Sprint("kill -KILL ", sandboxesList(m)[0].PID)).OK()
		rig.Eventually(t, "ps forgets it", func() bool { return len(sandboxesList(m)) == 0 })
	}
	m.Paddock("clean").OK().Prints("web")
	if left := m.List("~/.local/state/paddock/run"); len(left) > 0 {
		t.Errorf("clean left %q", left)
	}
}

func TestTheNextStartRemovesAKilledSandboxsSocket(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	p := m.StartInside("echo up; read line", "--name", "killed")
	p.Expect("up")
	p.Signal(syscall.SIGKILL)
	p.Wait()
	const list = "ls ~/.local/state/paddock/run"
	m.Outside(list).OK().Prints("killed.sock")
	m.Inside("true").OK()
	m.Outside(list).OK().Is("")
}

// A supervisor may be killed before its guard has a record, or that may be dealt with first.
func TestTheNextStartRemovesADeadNameBesideLivingOnes(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	sandboxesStart(t, m, "--name", "living")
	m.Write("~/.local/state/paddock/run/dead.json", "")
	m.Inside("true").OK()
	m.Outside("ls ~/.local/state/paddock/run").OK().Is("living.json\nliving.sock")
}

func TestOneCommandsNullDeviceIsNotTheNexts(t *testing.T) {
	t.Parallel()
	rig.Needs(t, boundary.FullProc)
	m := rig.New(t)
	flags := func(change string) string {
		return m.Outside("paddock exec box -- python3 -c 'import fcntl, os; " + change + "print(fcntl.fcntl(0, fcntl.F_GETFL) & os.O_APPEND != 0)' </dev/null").OK().Out()
	}
	sandboxesStart(t, m, "--name", "box")
	if changed, next := flags("fcntl.fcntl(0, fcntl.F_SETFL, os.O_APPEND); "), flags(""); changed != "True" || next != "False" {
		t.Errorf("the flag is %s where it was set, and %s in the next command", changed, next)
	}
}

// After an upgrade, the program that steers a sandbox is not the one that runs it.
func TestAnotherCopyOfPaddockSteersASandbox(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	name := sandboxesStart(t, m)
	for _, paddock := range []string{rig.Binary(), m.Copy(rig.Binary(), m.Elsewhere+"/paddock")} {
		m.Exec(paddock, "exec", name, "--", "sh", "-c", `printf %s "$1" | od -An -tx1; exit 3`, "sh", "a\xff").Exits(3).Prints("61 ff")
		m.Exec(paddock, "allow", "--in", name, "other.test").OK()
	}
	m.Exec(m.Elsewhere+"/paddock", "stop", name).OK()
	m.Paddock("ps").OK().Lacks(name)
}

func TestCleanRemovesOnlyWhatItIsTold(t *testing.T) {
	t.Parallel()
	rig.Needs(t, boundary.Stage)
	m := rig.New(t)
	kept := m.Write(m.Elsewhere+"/kept/file", "kept")
	m.Inside(`mkdir -p "$GOMODCACHE/locked" && cd "$GOMODCACHE" && ln -s `+m.Elsewhere+`/kept link && touch locked/file && chmod 0 locked`, "--name", "ended").OK()
	m.Inside("echo planted >.envrc").OK().Says("aside")
	const cached, aside = `test -d "$GOMODCACHE/locked"`, "grep -rq planted ~/.local/state/paddock/aside"

	m.Paddock("clean", "--json").OK().Is("[]")
	m.Paddock("clean", "--dry-run", "--logs", "--caches", "--aside").OK().Prints("would remove", "ended", "cache", "aside")
	m.Inside(cached).OK()
	m.Outside(aside).OK()
	m.Paddock("log", "ended").OK()

	m.Inside("echo held >staged", "--stage", "--name", "held").OK()
	m.Paddock("clean", "--aside", "--undo").OK().Says("paddock diff held")
	m.Paddock("apply", "held").OK()
	m.WantFile("staged", "held\n")
	m.Paddock("clean", "--dry-run").OK().Lacks("held")
	m.Paddock("clean", "--undo").OK().Prints("held")
	m.Outside(aside).Fails()
	busy := m.In(m.Mkdir("~/busy"))
	name := sandboxesStart(t, busy)
	sandboxesExec(busy, name, `mkdir -p "$GOMODCACHE/locked"`).OK()
	m.Paddock("clean", "--logs", "--caches").OK()
	m.Inside(cached).Fails()
	m.Paddock("log", "ended").Exits(125)
	m.WantFile(kept, "kept")
	sandboxesExec(busy, name, cached).OK()
	m.Paddock("log", name).OK()
}

func TestTimeLimitEndsALongLivedSandbox(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	name := sandboxesStart(t, m, "--timeout", "1s")
	rig.Eventually(t, "it ends by itself", func() bool { return len(sandboxesList(m)) == 0 })
	m.Paddock("log", name, "--json").OK().Prints("exit code 124")
}
