//go:build rigs

package conformance

import (
	"fmt"
	"net"
	"strings"
	"syscall"
	"testing"

	"paddock/test/rig"
)

// onEngines runs test on a machine with each engine.
func onEngines(t *testing.T, test func(t *testing.T, m *rig.Machine, engine string)) {
	t.Helper()
	for _, engine := range []string{"docker", "podman", rig.RootlessDocker} {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			m := rig.New(t)
			m.UseEngine(engine)
			test(t, m, rig.EngineCommand(engine))
		})
	}
}

func containerArgs(line string, flags ...string) []string {
	return append(append([]string{rig.Binary(), "run", "--boundary", "container"}, flags...), "--", "sh", "-c", line)
}

func TestContainerIsLockedDown(t *testing.T) {
	t.Parallel()
	onEngines(t, func(t *testing.T, m *rig.Machine, _ string) {
		m.Repo(".")
		m.Write(".env", "TOKEN=made-up\n")
		uid := m.UID
		if m.Getenv("DOCKER_HOST") != "" {
			uid = 0 // under rootless Docker no other id is the user's
		}
		m.Exec(containerArgs(`
			echo mine > made; id -u; test "$(getent passwd $(id -u) | cut -d: -f6)" = ~ || echo homeless
			grep -hE '^(CapEff|CapBnd|NoNewPrivs)' /proc/1/status /proc/self/status | tr -d '\t'| sort -u
			ls /sys/class/net
			for file in /new /usr/new .git/hooks/pre-commit .git/config; do (echo >> $file) 2>/dev/null && echo wrote $file; done
			cat .env || mv .git moved || echo held`)...).OK().
			Is(fmt.Sprintf("%d\nCapBnd:0000000000000000\nCapEff:0000000000000000\nNoNewPrivs:1\nlo\nheld", uid)).
			Says("in the container boundary, a hidden or protected file")
		m.Outside("stat -c %u:%g made").Is(fmt.Sprintf("%d:%d", m.UID, m.GID))
		m.Outside("find ~/.local/state/paddock/containers -mindepth 1").OK().Is("")
	})
}

func TestContainerGoesWithAKilledPaddock(t *testing.T) {
	t.Parallel()
	onEngines(t, func(t *testing.T, m *rig.Machine, engine string) {
		mark := m.Home + "/sleeper"
		p := m.Start(containerArgs("mkdir -p ~/a/b; chmod 0 ~/a; echo ready; sleep 600; : " + mark)...)
		p.Expect("ready")
		left := func() string {
			return m.Outside(engine + " ps -aq; ls ~/.local/state/paddock/containers").OK().Out()
		}
		if found := left(); len(strings.Fields(found)) != 2 {
			t.Fatalf("a running sandbox has %q, not a container and a folder", found)
		}
		p.Signal(syscall.SIGKILL)
		rig.Eventually(t, "all is gone", func() bool { return left() == "" && len(rig.Pids(mark)) == 0 })

		p = m.Start(containerArgs("echo ready; sleep 600")...)
		p.Expect("ready")
		m.Outside(engine + " kill $(" + engine + " ps -q)")
		p.Wait().Exits(125).Says("the sandbox ended")
	})
}

func TestContainerUsesAnImage(t *testing.T) {
	t.Parallel()
	onEngines(t, func(t *testing.T, m *rig.Machine, engine string) {
		const image = "localhost/tiny:1"
		m.Exec(containerArgs("true", "--image", image)...).Exits(125).Says(engine + " pull " + image)
		m.In(m.Elsewhere).Outside(`mkdir -p etc opt/bin && echo tiny > etc/release && cp /bin/sh /bin/cat opt/bin &&
			cp --parents $(ldd /bin/sh /bin/cat | grep -o '[[:space:]]/[^ ]*') . &&
			tar c . | ` + engine + ` import -c 'ENV PATH=/opt/bin' -c 'ENV FROM=image' - ` + image).OK()
		m.Write(".env", "TOKEN=made-up\n")
		m.Exec(containerArgs(`cat /etc/release; echo $FROM; echo mine > made; test -e /usr/bin/git || cat .env || echo hidden`, "--image", image)...).
			OK().Is("tiny\nimage\nhidden")
		m.WantFile("made", "mine\n")
		m.Exec("paddock", "run", "--boundary", "container", "--image", image, "git").Exits(127).Says("is not in the image").Lacks("the host has it")
		m.Exec(containerArgs("true", "--image", "No::such")...).Exits(125).Says("not the name of an image")
		// The host has none of them, so there is nothing for a mount to cover.
		for _, rule := range []string{`{"process": {"denyExec": ["only-in-the-image"]}}`, `{"filesystem": {"denyRead": ["/etc/release"]}}`,
			`{"filesystem": {"denyRead": ["/app"]}}`} {
			m.Policy(rule)
			m.Exec(containerArgs("cat /etc/release", "--image", image)...).Exits(125).Says("cannot cover the files of an image")
		}
	})
}

func TestContainerNeverShowsTheEngine(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.UseEngine("docker")
	m.Exec(containerArgs("true", "--allow-socket", "/var/run/docker.sock")...).Exits(125).Says("never mounted")
	m.Outside("test -S /run/docker.sock").OK()
	m.Exec(containerArgs("test -e /run/docker.sock && ! test -S /run/docker.sock", "--allow-read", "/run/docker.sock")...).OK()
}

func TestContainerNamesWhatIsWrongWithItsEngine(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write("~/.config/paddock/base.json", `{"boundary": "container"}`)
	m.ServeTCP("unix", "~/hangs-up", func(net.Conn) {})
	for host, cause := range map[string]string{
		"unix://" + m.Path("~/absent"): "is not running", "unix://" + m.Path("~/hangs-up"): "does not answer", "tcp://docker.test:2376": "not a Unix socket",
	} {
		m.With("PADDOCK_ENGINE=docker", "DOCKER_HOST="+host).Exec(containerArgs("true")...).Exits(125).Says(cause, "fix:")
	}

	m.UseEngine("podman")
	m.In(m.Mkdir("not-utf8-\xff")).Exec(containerArgs("true")...).Exits(125).Says("only names that are UTF-8")
	m.With("CONTAINER_HOST=unix://" + m.Path("~/absent")).Exec(containerArgs("true")...).OK()
	m.Paddock("doctor").OK()

	m.Write("/etc/subuid", "")
	m.Write("/etc/subgid", "")
	m.Outside("podman system migrate")
	m.Exec(containerArgs("true")...).Exits(125).Says("--add-subuids")
	m.Paddock("doctor").Exits(1).Prints("--add-subuids")
}
