package rig

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

// Account is the name that UseAccount gives the second account.
const Account = "paddock-agent"

// Root runs a line of sh as the machine's administrator, and waits for it. It
// needs a suite that root runs.
func (m *Machine) Root(line string) Result {
	m.t.Helper()
	if os.Getuid() != 0 {
		m.t.Fatalf("a second account needs a suite that is run by root")
	}
	p := m.StartCommand(asRoot("/bin/sh", "-ec", line))
	p.CloseStdin()
	return p.Wait()
}

const adminPath = "PATH=/usr/sbin:/usr/bin:/sbin:/bin"

func asRoot(argv ...string) *exec.Cmd {
	return &exec.Cmd{Path: argv[0], Args: argv, Dir: "/", Env: []string{adminPath}, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
}

// UseSudo gives the machine a sudo that allows the user nothing, and its own
// copies of the folders that an administrator then writes to.
func (m *Machine) UseSudo() {
	m.t.Helper()
	m.Root(`test -u /usr/bin/sudo || { echo 'sudo is missing; run test/setup.sh rigs' >&2; exit 1; }
		mkdir /run/upper /run/work
		mount -t overlay -o lowerdir=/usr/local,upperdir=/run/upper,workdir=/run/work overlay /usr/local
		mount -t tmpfs -o mode=755 tmpfs /var/log`).OK()
	// Each machine's accounts get other ids, as its user does.
	first, _ := unusedID()
	m.Root(fmt.Sprintf(`printf 'SYS_UID_MIN %d\nSYS_UID_MAX %d\nSYS_GID_MIN %[1]d\nSYS_GID_MAX %[2]d\n' >> /etc/login.defs
		mkdir -p /etc/sudoers.d; umask 227
		printf 'Defaults env_reset, use_pty\n@includedir /etc/sudoers.d\n' > /etc/sudoers
		sed 's/:.*/:*:19000:0:99999:7:::/' /etc/passwd > /etc/shadow`, 100000+first, 100009+first)).OK()
}

// UseAccount sets process.user for all of the machine's sandboxes, and has root
// take the steps that `paddock doctor` then prints.
func (m *Machine) UseAccount() {
	m.t.Helper()
	m.UseSudo()
	m.Write("/etc/paddock/policy.json", `{"process": {"user": "`+Account+`"}}`)
	m.Root(RootSteps(m.Paddock("doctor").Exits(1).Stdout)).OK()
}

// RootSteps returns the lines that a remedy in output has root run.
func RootSteps(output string) string {
	_, rest, _ := strings.Cut(output, "once, as root:\n")
	var steps string
	for line := range strings.Lines(rest) {
		if !strings.HasPrefix(line, " ") {
			break
		}
		steps += line
	}
	if steps == "" {
		return "echo 'no steps were printed' >&2; exit 1"
	}
	return steps
}
