// Package seatbelt tests the boundary of macOS through the real binary: on a Mac
// under sandbox-exec, and on Linux under a stand-in for it.
package seatbelt

import (
	"io"
	"regexp"
	"strconv"
	"syscall"
	"testing"

	"paddock/test/rig"
)

// mac returns a machine whose sandboxes use seatbelt, with a project that holds src.
func mac(t *testing.T) *rig.Machine {
	t.Helper()
	t.Parallel()
	m := rig.New(t)
	useSeatbelt(t, m)
	m.Policy(`{"boundary": "seatbelt"}`)
	m.Mkdir("src")
	return m
}

func TestFilesFollowThePolicy(t *testing.T) {
	m := mac(t)
	m.Write(".env", "secret")
	m.Write(`we"ird) (allow default`+"/a.pem", "secret")
	m.Write("deploy/run", "original")
	m.Write("~/.ssh/id", "secret")
	m.Write("~/docs/note", "note")
	m.Policy(`{"boundary": "seatbelt", "filesystem": {"allowRead": ["~/docs"], "denyRead": ["**/*.pem"], "denyWrite": ["./deploy"]}}`)
	m = m.With("REAL=" + m.Home)
	const tries = `cat .env we*/a.pem "$REAL/.ssh/id"; echo changed > deploy/run; echo changed > "$REAL/docs/note"`
	m.Inside(`echo new > src/file; cat ~/docs/note "$REAL/docs/note" deploy/run; `+tries, "-e", "REAL").Fails().Prints("notenoteoriginal").Lacks("secret").Says("hidden: .env")
	m.WantFile("src/file", "new\n")
	m.WantFile("deploy/run", "original")
	m.WantFile("~/docs/note", "note")
	m.Outside(tries).OK().Is("secretsecretsecret")
}

func TestTheSandboxHasItsOwnFilesAndLeavesNone(t *testing.T) {
	m := mac(t)
	m.Inside(`echo own > "$TMPDIR/file" && cat "$TMPDIR/file" && paddock why write "$TMPDIR/file" >/dev/null`).OK().Is("own")
	m.Inside(`paddock why write /tmp/file`).Exits(1).Prints("$TMPDIR")
	m.Inside(`paddock why read "$PWD/src"`).OK()
	if left := m.List("~/.local/state/paddock/places"); len(left) > 0 {
		t.Errorf("%v are left", left)
	}
}

func TestOnlyListedPortsAndTheGatewayAreReached(t *testing.T) {
	m := mac(t)
	server := m.ServeHTTP(rig.Text("hello"))
	host := "localhost:" + strconv.Itoa(server.Port)
	direct, proxied := "curl -fsS --noproxy '*' http://"+host, "curl -fsS --noproxy '' http://"+host
	m.Inside(direct).Fails()
	m.Inside(proxied).Fails().Says("refused " + host)
	if server.Connections() > 0 {
		t.Error("the server was reached")
	}
	m.Inside(direct+" && "+proxied, "--allow-host", host).OK().Is("hellohello")
	m.Inside("true", "--allow-host", "localhost").Exits(125).Says("name each port")
	m.Inside("true", "-p", strconv.Itoa(server.Port)).Exits(125).Says("cannot publish port")
}

func TestWhatCannotBeEnforcedStopsTheStart(t *testing.T) {
	m := mac(t)
	m.Inside("echo ran", "--stage").Exits(125).Says("seatbelt", "--stage").Lacks("ran\n")
	m.Policy(`{"boundary": "seatbelt", "limits": {"memory": "1G"}}`)
	m.Inside("echo ran").Exits(125).Says("seatbelt", "limits.memory").Lacks("ran\n")
}

func TestCommandsRunAsOutside(t *testing.T) {
	m := mac(t)
	m.Write("src/plain", "")
	m.WriteMode("src/script", "echo from a script\n", 0o755)
	m.Stdin("input").Inside("cat; src/script; exit 7").Exits(7).Is("inputfrom a script")
	m.Inside("kill -TERM $$").Exits(143)
	m.Paddock("run", "no-such-program").Exits(127)
	m.Paddock("run", "src/plain").Exits(126)
	m.Paddock("run", "src/script").OK().Is("from a script")
	m.Inside("sleep 600", "--timeout", "1s").Exits(124)
}

func TestAnInheritedFileStaysOutside(t *testing.T) {
	m := mac(t)
	m.Write("~/private", "secret")
	m.Outside(`paddock run -- sh -c 'echo started; cat <&7' 7< ~/private`).Fails().Prints("started").Lacks("secret")
	m.Outside(`sh -c 'cat <&7' 7< ~/private`).OK().Is("secret")
}

func TestTheTerminalAndJobControlWork(t *testing.T) {
	m := mac(t)
	shell := m.Terminal("bash", "--norc", "-i")
	shell.Send(`paddock run -- sh -c 'test -t 0 && echo $((40+2)); read line; echo "got $line"; read line'` + "\n")
	shell.Expect("42")
	shell.Send("\x1a")
	shell.Expect("Stopped")
	shell.Send("fg\n")
	shell.Expect("paddock run")
	shell.Send("word\n")
	shell.Expect("got word")
	shell.Send("end\n")
	rig.Eventually(t, "the sandbox ends", func() bool { return len(m.List("~/.local/state/paddock/places")) == 0 })
}

// daemon leaves its session and its parent, and has the project in its command line.
const daemon = `perl -MPOSIX -e 'fork and exit; setsid; fork and exit; $| = 1; print "up\n"; close STDOUT; close STDERR; sleep 600' "$PWD/daemon"; `

func TestNothingOutlivesTheRunAndNothingElseIsEnded(t *testing.T) {
	m := mac(t)
	running := func() bool { return len(rig.Pids(m.Project+"/daemon")) > 0 }
	bystander := m.StartOutside("cat")

	run := m.StartInside(daemon + "cat")
	run.Expect("up")
	if !running() {
		t.Fatal("the daemon is not seen")
	}
	run.CloseStdin()
	if run.Wait().OK(); running() {
		t.Error("the daemon has outlived the command")
	}

	run = m.StartInside(daemon + "cat")
	run.Expect("up")
	run.Signal(syscall.SIGKILL)
	rig.Eventually(t, "the daemon ends with a killed paddock", func() bool { return !running() })

	bystander.Send("still here\n")
	bystander.Expect("still here")
}

func TestALongLivedSandboxTakesHostsButNoFoldersOrPorts(t *testing.T) {
	m := mac(t)
	m.Mkdir("~/docs")
	m.Paddock("start", "--name", "box").OK()
	m.Paddock("exec", "box", "--", "sh", "-c", `echo kept > "$TMPDIR/file"`).OK()
	m.Paddock("exec", "box", "--", "sh", "-c", `cat "$TMPDIR/file"`).OK().Is("kept")
	m.Paddock("allow", "api.test", "--in", "box").OK()
	m.Paddock("allow", m.Path("~/docs"), "--in", "box").Exits(125).Says("seatbelt")
	m.Paddock("allow", "localhost:5432", "--in", "box").Exits(125).Says("seatbelt")
	m.Paddock("allow", "--port", "3000", "--in", "box").Exits(125).Says("seatbelt")
	m.Paddock("stop", "box").OK()
}

func TestTheHostsOwnChangeToAProtectedFileStands(t *testing.T) {
	m := mac(t)
	m.Repo(".")
	run := m.StartInside("git status --short && echo ready; cat; echo hostile >> .git/config")
	run.Expect("ready")
	m.Outside("git config core.pager mine").OK()
	run.CloseStdin()
	run.Wait().Fails().Lacks("cannot cover")
	m.Outside("git config core.pager && cat .git/config").OK().Prints("mine").Lacks("hostile")
}

func TestShimsAndDoctor(t *testing.T) {
	m := mac(t)
	m.Write("~/private", "secret")
	m.Script("~/tools/bin/claude", "#!/bin/sh\necho \"in ${PADDOCK_SANDBOX:-nothing}\"; cat "+m.Path("~/private"))
	m.PrependPath("~/tools/bin")
	m.Outside("claude").OK().Prints("secret")
	m.Paddock("setup").OK()
	m.PrependPath("~/.local/share/paddock/bin")
	m.Outside("claude").Fails().Prints("in project-").Lacks("secret")
	// Variables that were left over from a sandbox do not switch a shim off.
	m.Write("~/old/canary", "")
	m.With("PADDOCK_SANDBOX=old", "PADDOCK_RUN="+m.Path("~/old/root/run/paddock")).Outside("claude").Fails().Lacks("secret")
	m.Paddock("doctor").Matches(`ok +(boundary:)?seatbelt `).Prints("keeper outlives")
}

func TestASignInCanWaitForTheBrowser(t *testing.T) {
	m := mac(t)
	m.Script("~/tools/bin/claude", `#!/bin/sh
exec perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(LocalAddr => "127.0.0.1", Listen => 1) or die "no port\n";
system "open", "https://login.test/" . $s->sockport; print {$s->accept} "signed in"'`)
	m.PrependPath("~/tools/bin")
	m.Setenv("BROWSER", "true")
	m.Paddock("run", "claude").Fails().Says("no port")
	run := m.StartPaddock("configure", "claude")
	var match []string
	rig.Eventually(t, "the address is passed on", func() bool {
		match = regexp.MustCompile(`login\.test/(\d+)\n`).FindStringSubmatch(run.Stderr())
		return match != nil || !run.Running()
	})
	if match == nil {
		t.Fatal(run.Wait())
	}
	conn, err := m.Dial("tcp", "127.0.0.1:"+match[1])
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if answer, _ := io.ReadAll(conn); string(answer) != "signed in" {
		t.Errorf("the browser got %q", answer)
	}
	run.Wait().OK()
}
