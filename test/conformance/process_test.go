package conformance

import (
	"fmt"
	"strconv"
	"testing"

	"paddock/internal/boundary"
	"paddock/test/rig"
)

func TestCommandsHaveTheRealUIDAndNoPrivilege(t *testing.T) {
	t.Parallel()
	rig.Needs(t, boundary.Linux)
	for name, options := range map[string][]rig.Option{"user": nil, "root": {rig.AsRoot()}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if name == "root" {
				rig.Needs(t, boundary.AsRoot)
			}
			m := rig.New(t, options...)
			uid := m.Outside("id -u").Out()
			m.Inside("touch made").OK()
			m.Outside("stat -c %u made").Is(uid)
			if !rig.Has(boundary.RealUID) {
				uid = "0"
			}
			m.Inside("id -u").OK().Is(uid)
			status := m.Inside("cat /proc/self/status").OK().Prints("CapPrm:\t0000000000000000")
			if rig.Has(boundary.CallFilter) {
				status.Prints("CapAmb:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2")
			}
			if rig.Has(boundary.CallFilter) && rig.Has(boundary.Namespaces) {
				status.Prints("CapBnd:\t0000000000000000")
			}
			m.Inside("mount -t tmpfs none /tmp").Fails()
		})
	}
}

func TestRootInsideCannotTouchTheMachine(t *testing.T) {
	rig.Needs(t, boundary.AsRoot)
	t.Parallel()
	m := rig.New(t, rig.AsRoot())
	m.Inside("touch ours && echo fine > /dev/null").OK()
	for _, path := range []string{"/proc/sys/kernel/core_pattern", "/proc/sysrq-trigger", "/etc/passwd", "/usr/bin", "/"} {
		m.Inside("test -w " + path).Fails()
	}
	// The mode that it has already, so that nothing is harmed if this gets through.
	// A node that is not the host's may be changed.
	host := m.Outside("stat -c %d:%i /dev/null").OK().Out()
	m.Inside(`test "$(stat -c %d:%i /dev/null)" != ` + host + " || ! chmod 666 /dev/null").OK()
}

func TestHostProcessesAreOutOfSightAndReach(t *testing.T) {
	t.Parallel()
	rig.Needs(t, boundary.Linux)
	m := rig.New(t)
	host := m.Start("sleep", "86399")
	look := "cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' ' ' | grep -q 'sleep 8639[9]'"
	rig.Eventually(t, "sleep to start", func() bool { return m.Outside(look).Code == 0 })
	m.Inside(look).Fails()
	m.Outside("kill -0 " + strconv.Itoa(host.Pid)).OK()
	m.Inside("kill -0 " + strconv.Itoa(host.Pid)).Fails()
}

func TestTheGuestGivesCommandsNothing(t *testing.T) {
	rig.Needs(t, boundary.CallFilter)
	t.Parallel()
	for _, abi := range []string{"PADDOCK_LANDLOCK_ABI=", rig.OldestLandlock()} {
		m := rig.New(t).With(abi)
		m.Inside("ls /proc/self/fd/ /proc/self/root/ && cat /proc/self/environ").OK()
		m.Inside(`for task in /proc/1/task/*; do
			for part in root/etc/passwd environ mem exe fd/3; do (: < $task/$part) 2>/dev/null && echo "opened $task/$part"; done
		done; echo tried`).OK().Is("tried")
		m.Inside("kill -KILL 1; kill -STOP 1; echo alive").OK().Is("alive")
		m.Inside("for s in HUP INT QUIT TERM; do kill -$s 1; done; sleep 0.1; echo alive").OK().Is("alive")
	}
}

func TestStrayDescriptorsAreNotInherited(t *testing.T) {
	t.Parallel()
	rig.Needs(t, boundary.Linux)
	m := rig.New(t)
	m.Write("~/private", "made-up secret")
	m.Outside("sh -c 'cat <&7' 7< ~/private").OK().Is("made-up secret")
	m.Outside("paddock run -- sh -c 'cat <&7' 7< ~/private").Fails().Lacks("made-up secret")
	m.Outside("paddock run -- ls /proc/self/fd 7< ~/private 9< ~").OK().Is("0\n1\n2\n3")
}

func TestRiskyCallsAreRefused(t *testing.T) {
	rig.Needs(t, boundary.CallFilter)
	t.Parallel()
	m := rig.New(t)
	m.Outside("unshare --user true").OK()
	m.Inside("unshare --user true").Fails().Says("not permitted")
	if !rig.Has(boundary.Nested) {
		return
	}
	m.Inside("unshare --user true", "--allow-nested").OK()

	packet := `python3 -c 'import socket; socket.socket(socket.AF_PACKET, socket.SOCK_RAW)'`
	m.Outside("unshare --user --map-root-user --net " + packet).OK()
	m.Inside("unshare --user --net --keep-caps --map-current-user "+packet, "--allow-nested").Fails().Says("Address family not supported")
}

func TestS45NoUserNamespaces(t *testing.T) {
	t.Parallel()
	rig.Needs(t, boundary.Linux)
	m := rig.New(t)
	const outer = "bwrap --dev-bind / / --unshare-user "
	if !rig.Has(boundary.Namespaces) {
		m.Outside(outer + "--disable-userns paddock run -- touch ran").OK()
		m.WantFile("ran", "")
		m.Outside(outer + "--disable-userns paddock doctor").OK().Prints("boundary:landlock:unseen")
		return
	}
	if !rig.Has(boundary.NoDaemon) {
		m.Outside(outer + "--disable-userns paddock run -- sh -c 'touch ran; ls /sys/class/net'").OK().Is("lo")
		m.WantFile("ran", "")
		return
	}
	m.Outside(outer+"--disable-userns paddock run -- touch ran").Exits(125).Says("user namespace", "fix:", "--boundary landlock")
	m.WantAbsent("ran")
	m.Outside(outer+"--disable-userns paddock doctor").Exits(1).Prints("fail", "user namespace", "fix:")
	if !rig.Has(boundary.InNamespace) {
		return
	}

	m.Write("~/on", "1\n")
	restricted := "--tmpfs /proc/sys/kernel --ro-bind ~/on /proc/sys/kernel/apparmor_restrict_unprivileged_userns "
	m.Outside(outer+restricted+"--disable-userns paddock run -- touch ran").Exits(125).Says("AppArmor", "profile paddock", "userns,", "--boundary landlock")
	m.WantAbsent("ran")

	m.Outside(outer + "paddock run -- touch ran").OK()
	m.WantFile("ran", "")
}

func TestS46MaskedProc(t *testing.T) {
	t.Parallel()
	rig.Needs(t, boundary.Linux)
	m := rig.New(t)
	result := m.Outside("bwrap --dev-bind / / --unshare-user --ro-bind /dev/null /proc/uptime paddock run -- touch ran")
	if !rig.Has(boundary.NoDaemon) || !rig.Has(boundary.Namespaces) {
		result.OK()
		m.WantFile("ran", "")
		return
	}
	if result.Exits(125); !rig.Has(boundary.InNamespace) {
		result.Says("user namespace", "outside any other") // it does not get as far as /proc
	} else {
		result.Says("/proc", "systempaths=unconfined")
	}
	m.WantAbsent("ran")
}

func TestS48Nesting(t *testing.T) {
	t.Parallel()
	rig.Needs(t, boundary.Nested)
	m := rig.New(t)
	m.Write("~/private", "made-up secret")
	m.Write(".envrc", "original")
	m.Inside("paddock run -- touch ran").Exits(125).Says("nesting", "--allow-nested")
	m.WantAbsent("ran")

	m.Inside("paddock run -- touch ran", "--allow-nested").OK()
	m.WantFile("ran", "")
	m.Inside("paddock run --allow-read ~/private -- cat ~/private", "--allow-nested").Fails().Lacks("made-up secret")

	const inner = "bwrap --dev-bind / / --unshare-user --uid 0 --cap-add ALL sh -c "
	m.Inside(inner+"'echo nested'", "--allow-nested").OK().Is("nested")
	m.Inside(inner+"'umount .envrc; mount -o remount,rw,bind .envrc; echo planted > .envrc'", "--allow-nested").Fails()
	m.WantFile(".envrc", "original")
}

func TestEachOlderLandlockWorksAndNamesItsGap(t *testing.T) {
	rig.Needs(t, boundary.Namespaces)
	t.Parallel()
	m := rig.New(t)
	for _, abi := range []int{0, 1, 2, 5, 6, 8} {
		older := m.With(fmt.Sprint("PADDOCK_LANDLOCK_ABI=", abi))
		older.Inside(`mkdir -p a b && touch a/f && python3 -c 'import os; os.rename("a/f", "b/f")'`).OK()
		older.Paddock("doctor").OK().Matches(`warn +landlock .*socket`)
	}
	m.With("PADDOCK_LANDLOCK_ABI=new").Inside("true").Exits(125).Says("PADDOCK_LANDLOCK_ABI")
}

func TestDoctorReportsAsJSON(t *testing.T) {
	rig.Needs(t, boundary.Namespaces)
	t.Parallel()
	var report struct{ Checks []struct{ ID, Status string } }
	rig.New(t).Paddock("doctor", "--json").OK().JSON(&report)
	status := map[string]string{}
	for _, check := range report.Checks {
		status[check.ID] = check.Status
	}
	for _, id := range []string{"namespaces", "seccomp", "network", "stage"} {
		if status[id] != "ok" {
			t.Errorf("%s is %q", id, status[id])
		}
	}
}
