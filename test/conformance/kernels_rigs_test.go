//go:build rigs

package conformance

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"paddock/test/rig"
)

// kernelsEach runs a test on each boundary that has a kernel of its own.
func kernelsEach(t *testing.T, test func(t *testing.T, m *rig.Machine, boundary string)) {
	t.Parallel()
	for _, boundary := range []string{"gvisor", "vm"} {
		t.Run(boundary, func(t *testing.T) {
			t.Parallel()
			m := rig.New(t)
			m.Setenv("PADDOCK_VM_ACCEL", "tcg")
			test(t, m, boundary)
		})
	}
}

// An emulated boot is slow, so one sandbox serves for all of this.
func TestOwnKernelUnderTheSamePolicy(t *testing.T) {
	kernelsEach(t, func(t *testing.T, m *rig.Machine, boundary string) {
		m.Repo(".")
		m.Write(".env", "hidden words\n")
		m.Write("~/.ssh/id_ed25519", "hidden words\n")
		m.Write("~/notes/today", "granted\n")
		m.World.HTTP("allowed.test", rig.Text("fetched"))
		unlisted := m.World.HTTP("unlisted.test", rig.Text("fetched"))
		started := m.Paddock("start", "--boundary", boundary, "--name", "own", "--allow-host", "allowed.test").OK()
		inside := func(line string) rig.Result { return m.Paddock("exec", "own", "--", "sh", "-c", line) }

		inside("cat /proc/version").OK().Lacks(m.Outside("cat /proc/version").OK().Out())
		inside("echo made > file && id -u && stat -c %u file && ls file").OK().Is(m.Outside("id -u; stat -c %u file; ls file").OK().Out())
		m.WantFile("file", "made\n")
		m.Write("file", "changed on the host\n")
		inside("cat file").OK().Prints("changed on the host")
		inside("cat .env ~/.ssh/id_ed25519").Fails().Lacks("hidden words")
		inside("echo planted > .git/hooks/pre-commit").Fails()
		m.WantAbsent(".git/hooks/pre-commit")
		inside("test -d /usr && test ! -e /engine && test ! -e /../plan && grep CapEff /proc/self/status").OK().Prints("0000000000000000")

		inside("curl -sS --noproxy '*' http://allowed.test/").OK().Prints("fetched")
		inside("curl -sS http://unlisted.test/").Fails()
		if unlisted.Connections() > 0 || m.World.Asked("unlisted.test") {
			t.Error("the unlisted host was looked up or called")
		}
		if grant := m.Paddock("allow", m.Path("~/notes"), "--in", "own"); boundary == "vm" {
			started.Says("emulated")
			grant.OK()
			inside("cat ~/notes/today").OK().Prints("granted")
			m.Paddock("revoke", m.Path("~/notes"), "--in", "own").OK()
		} else {
			grant.Exits(125).Says("cannot be granted during a run")
		}
		inside("cat ~/notes/today").Fails()

		var running []struct{ PID int }
		m.Paddock("ps", "--json").OK().JSON(&running)
		kernelsWantNothingAfterAKill(t, m, running[0].PID)
	})
}

func kernelsWantNothingAfterAKill(t *testing.T, m *rig.Machine, supervisor int) {
	pids := []string{strconv.Itoa(supervisor)}
	for next := 0; next < len(pids); next++ {
		pids = append(pids, strings.Fields(m.Exec("ps", "-o", "pid=", "--ppid", pids[next]).Stdout)...)
	}
	if len(pids) < 5 {
		t.Fatalf("the supervisor, the guest and the engine's processes are only %v", pids)
	}
	m.Exec("kill", "-KILL", pids[0]).OK()
	rig.Eventually(t, "the engine has ended", func() bool {
		states := strings.Fields(m.Exec("ps", "-o", "state=", "-p", strings.Join(pids, ",")).Stdout)
		return !slices.ContainsFunc(states, func(state string) bool { return state != "Z" })
	})
	m.Outside("cat /proc/mounts").OK().Lacks("/plan")
}

func TestOwnKernelFaultsNameTheirRemedy(t *testing.T) {
	kernelsEach(t, func(_ *testing.T, m *rig.Machine, boundary string) {
		variable := map[string]string{"gvisor": "PADDOCK_RUNSC", "vm": "PADDOCK_QEMU"}[boundary]
		run := []string{"run", "--boundary", boundary, "--", "touch", "ran"}
		m.With(variable + "=/absent").Paddock(run...).Exits(125).Says("apt install")
		dies := m.Script("~/engine", "#!/bin/sh\nprintf 'out of \\033[31mluck\\n' >&2\nexit 1\n")
		m.With(variable+"="+dies).Paddock(run...).Exits(125).Says("has ended", "luck", "fix:").Lacks("\033")
		if boundary == "vm" {
			const cached = "cksum ~/.cache/paddock/vm/*"
			whole := m.Outside(cached).OK().Prints(".cpio", ".elf").Stdout
			m.Outside("truncate -s 1M ~/.cache/paddock/vm/*").OK()
			m.With(variable + "=" + dies).Paddock(run...).Exits(125)
			m.Outside(cached).OK().Is(whole)
			m.With("PADDOCK_VM_KERNEL=" + m.Mkdir("~/empty")).Paddock(run...).Exits(125).Says("linux-image-cloud")
		}
		m.Policy(`{"limits": {"memory": "1G"}}`)
		m.Paddock(run...).Exits(125).Says("limits.memory")
		m.WantAbsent("ran")
	})
}

func TestGVisorUsesAnImage(t *testing.T) {
	t.Parallel()
	onEngines(t, func(t *testing.T, m *rig.Machine, engine string) {
		const image = "localhost/tiny:1"
		run := func(image, line string, flags ...string) rig.Result {
			return m.Exec(slices.Concat([]string{rig.Binary(), "run", "--boundary", "gvisor", "--image", image}, flags, []string{"--", "bash", "-c", line})...)
		}
		run(image, "true").Exits(125).Says(engine + " pull " + image)
		run("./an absent.tar", "true").Exits(125).Says("does not exist", "docker save")
		build := func(release string) {
			m.In(m.Elsewhere).Outside(`mkdir -p etc opt/bin && echo ` + release + ` > etc/release && cp /bin/bash /bin/cat opt/bin &&
				cp --parents $(ldd /bin/bash | grep -o '[[:space:]]/[^ ]*') . &&
				tar c . | ` + engine + ` import -c 'ENV PATH=/opt/bin' -c 'ENV FROM=image' - ` + image).OK()
		}
		build("first")
		m.Write(".env", "TOKEN=made-up\n")
		m.World.HTTP("allowed.test", rig.Text("fetched"))
		run(image, `cat /etc/release; echo $FROM $UID; echo mine > made; echo x > /etc/release || echo x > /etc/new || test -e /usr/bin/git || cat .env || echo held
			exec 3<>/dev/tcp/allowed.test/80; printf 'GET / HTTP/1.0\r\nHost: allowed.test\r\n\r\n' >&3; cat <&3`, "--allow-host", "allowed.test").
			OK().Prints(fmt.Sprintf("first\nimage %d\nheld\n", m.UID), "fetched").Says("unpacking")
		m.WantFile("made", "mine\n")
		run(image, "cat /etc/release").OK().Is("first").Lacks("unpacking")

		build("second")
		run(image, "cat /etc/release").OK().Is("second")
		m.Outside(engine + " save -o ~/saved.tar " + image).OK()
		run("~/saved.tar", "cat /etc/release").OK().Is("second")
		if engine == "podman" {
			m.Outside("rm -r ~/.cache/paddock && podman save --format oci-dir -o ~/layout " + image).OK()
			run("oci:"+m.Path("~/layout"), "cat /etc/release").OK().Is("second")
		}
		m.Policy(`{"process": {"denyExec": ["only-in-the-image"]}}`)
		run(image, "true").Exits(125).Says("cannot cover the files of an image")
	})
}
