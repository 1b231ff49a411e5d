//go:build rigs

package conformance

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"paddock/internal/boundary"
	"paddock/test/rig"
)

// accountMachine has a second account that sandboxes run as, and a home that is closed to it.
func accountMachine(t *testing.T, options ...rig.Option) *rig.Machine {
	t.Helper()
	rig.Needs(t, boundary.OtherUser)
	m := rig.New(t, options...)
	m.Outside("chmod 700 ~ .").OK()
	m.UseAccount()
	return m
}

func TestDoctorsStepsSetTheAccountUp(t *testing.T) {
	t.Parallel()
	rig.Needs(t, boundary.OtherUser)
	m := rig.New(t)
	m.UseSudo()
	m.Write("~/.config/paddock/base.json", `{"process": {"user": "agent"}}`)
	steps := rig.RootSteps(m.Paddock("doctor").Exits(1).Prints("has no account agent").Stdout)
	for step := range strings.Lines(steps) {
		m.Inside("touch ran").Exits(125).Says("process.user is not set up", strings.TrimSpace(step))
		m.Root(step).OK()
	}
	m.WantAbsent("ran")
	m.Root(steps + "visudo -c").OK()
	m.Paddock("doctor").OK().Prints("sandboxes run as agent")
	m.Inside("id -un; echo $USER").OK().Is("agent\nagent").Quiet()

	// The rule is good for that account, and for nothing else.
	m.Root("useradd --system --user-group second; useradd --system --gid " + rig.User + " third").OK()
	m.Inside("true", "--user", "second").Exits(125).Says("sudo: a password is required", "paddock-account second")
	m.Outside("sudo -n /usr/local/libexec/paddock-account run id").Fails().Says("password is required")
	m.Outside("sudo -n /usr/local/libexec/paddock-account agent").Exits(125).Says("is started by paddock")
	for name, flaw := range map[string]string{
		"root": "root's", rig.User: "your own", "nobody": "other services", "third": "shares your group", "a b": "not the name of an account",
	} {
		m.Inside("true", "--user", name).Exits(125).Says(flaw)
	}
	m.Outside("setpriv --no-new-privs paddock run true").Exits(125).Says("no_new_privs").Lacks("as root")
	m.Inside("id -un", "--user=").OK().Is(rig.User)
	for _, wall := range []string{"container", "gvisor", "vm"} {
		m.Exec("paddock", "run", "--boundary", wall, "true").Exits(125).Says("cannot honour process.user")
	}
}

func TestTheSudoRuleGivesNoMoreThanTheAccount(t *testing.T) {
	t.Parallel()
	rig.Needs(t, boundary.OtherUser)
	m := rig.New(t)
	m.UseSudo()
	m.Root("useradd --system --user-group --home-dir /var/lib/database database").OK()
	m.Inside("true", "--user", "database").Exits(125).Says("database has a home", "all of its rights")

	// No rule is offered, or used, for a program that another could replace.
	m.Policy(`{"process": {"user": "agent"}}`)
	m.Root("chown " + rig.User + " /usr/local").OK()
	m.Inside("true").Exits(125).Says("others than root can change /usr/local,").Lacks("NOPASSWD")
	m.Root("chown root /usr/local").OK()
	m.Root(rig.RootSteps(m.Paddock("doctor").Exits(1).Lacks("has a home").Stdout)).OK()
	m.Root("chmod o+w /usr/local/libexec").OK()
	m.Inside("true").Exits(125).Says("others than root can change /usr/local/libexec,")
	m.Root("chmod o-w /usr/local/libexec").OK()

	// The helper is given a channel that has ended, so at most it starts and stops.
	m.Script("~/ask", "#!/usr/bin/env python3\nimport socket, subprocess, sys\nours, theirs = socket.socketpair()\nours.close()\n"+
		"sys.exit(subprocess.call(['sudo', '-n', *sys.argv[1:], '/usr/local/libexec/paddock-account', 'agent'], stdin=theirs))\n")
	m.Root("sed -i 's/env_reset/setenv/' /etc/sudoers").OK()
	m.Outside("~/ask").OK()
	m.Outside("~/ask SUDO_UID=0").Fails().Says("not allowed to set")
	m.Root("sed -i 's/setenv/!env_reset/' /etc/sudoers").OK()
	for _, variable := range []string{"SUDO_UID=0", "SUDO_UID=", "SUDO_GID=0"} {
		m.Outside("~/ask " + variable).Exits(125).Says("answers only whoever ran sudo")
	}
	m.Inside("id -un").OK().Is("agent")
}

func TestTheAccountHasNoneOfTheUsersRights(t *testing.T) {
	t.Parallel()
	m := accountMachine(t)
	m.Root(`groupadd --system staffers; echo for-staff > /etc/staff; chgrp staffers /etc/staff; chmod 640 /etc/staff
		echo for-dev > /etc/mine; chown ` + rig.User + ` /etc/mine; chmod 600 /etc/mine`).OK()
	asStaff := fmt.Sprintf("cd %s; export HOME=%s; setpriv --reuid %d --regid %d --groups staffers %s run -- ", m.Project, m.Home, m.UID, m.GID, rig.Binary())
	m.Root(asStaff + "cat /etc/staff /etc/mine").Fails().Says("Permission denied").Lacks("for-")
	m.Root(asStaff + "id -Gn").OK().Is(rig.Account)

	p := m.StartInside("echo ready; sleep 600")
	p.Expect("ready")
	// The guest that was begun before the policy was read may not have ended yet.
	rig.Eventually(t, "the guest and the command are the account's on the host", func() bool {
		owners := m.Outside(fmt.Sprintf(`guest=$(pgrep -d, -P %d -f '^paddock-guest'); ps -o user:32=,group:32= -p $guest --ppid $guest`, p.Pid)).Out()
		return len(strings.Fields(owners)) == 4 && strings.Count(owners, rig.Account) == 4
	})

	// A user cannot lift the machine's choice. Without it, both files can be read.
	m.Inside("id -un", "--user=").OK().Is(rig.Account)
	m.Root("rm /etc/paddock/policy.json; " + asStaff + "cat /etc/staff /etc/mine").OK().Is("for-staff\nfor-dev")
}

func TestWhatTheAccountWritesIsTheUsers(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]rig.Option{"user": nil, "root": {rig.AsRoot()}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := accountMachine(t, options...)
			m.Write("tracked", "")
			m.Repo(".")
			// Git does not trust its record of a file that is as new as the index.
			m.Outside("touch -d yesterday tracked && git status -s").OK()
			m.WriteMode("mine", "old\n", 0o600)
			mark := m.Home + "/sleeper"
			p := m.StartInside(`set -e; git diff-files --quiet; umask 077; mkdir -p a/b; echo x > a/b/key; chmod 0 a/b; echo new >> mine; chmod 700 mine
				git add mine; git commit -qm inside; git init -q fresh; id -un > /dev/stdout; sleep 600; : ` + mark)
			p.Expect(rig.Account)
			strangers := fmt.Sprintf("find . ! -uid %d -o ! -gid %d", m.UID, m.GID)
			m.Outside("chmod 700 a/b && echo during >> a/b/key && " + strangers).OK().Is("")

			helpers := strings.Fields(m.Outside(fmt.Sprintf("pgrep -P %d", p.Pid)).OK().Out())
			p.Signal(syscall.SIGKILL)
			rig.Eventually(t, "the sandbox and root's helper are gone", func() bool {
				return len(rig.Pids(mark)) == 0 && m.Outside("ps -o pid= -p "+strings.Join(helpers, ",")).Out() == ""
			})
			m.WantFile("mine", "old\nnew\n")
			m.Outside("git log -1 --format=%s && git -C fresh status -s && chmod 644 a/b/key && rm -r a fresh mine && " + strangers).OK().Is("inside")
		})
	}
}

func TestThePolicyHoldsUnderAnAccount(t *testing.T) {
	t.Parallel()
	m := accountMachine(t)
	m.Repo(".")
	m.Write(".env", "made-up\n")
	m.WriteMode("~/docs/a", "granted\n", 0o600)
	m.WriteMode("~/later/b", "live\n", 0o600)
	m.Write("~/later/.env", "")
	m.World.HTTPS("api.test", rig.Text("hello"))
	m.Inside(`cat ~/docs/a; curl -sS https://api.test; umask 077; mkdir ~/lost
		cat .env || cat ~/later/b || echo x > .git/hooks/pre-commit || echo x > ~/docs/a || echo held`,
		"--allow-read", "~/docs", "--allow-host", "api.test").OK().Is("granted\nhelloheld").Says("not kept: ~/lost")
	m.Outside("echo piped | paddock run -- sh -c 'cat /dev/stdin > /dev/stdout' | cat; paddock run yes | head -1").OK().Is("piped\ny")

	m.Inside("umask 077; mkdir staged; echo x > staged/file", "--stage").OK()
	m.WantAbsent("staged")
	m.Paddock("apply").OK()
	m.Outside("cat staged/file && rm -r staged").OK().Is("x")

	m.Paddock("start", "--name", "box").OK()
	m.Paddock("allow", "--write", m.Path("~/later")).OK()
	m.Paddock("exec", "box", "--", "sh", "-c", "cat ~/later/b; umask 077; echo x > ~/later/c").OK().Is("live")
	m.Paddock("stop", "box").OK()
	m.Outside("cat ~/later/c").OK().Is("x")

	m.Inside(`python3 -c 'import os, time; os.posix_fallocate(os.memfd_create("x"), 0, 80 << 20); time.sleep(1000)'`, "--memory", "48M").
		Exits(137).Says("memory limit")

	m.Mkdir("~/elsewhere")
	m.Root("mount -t ramfs -o mode=777 ramfs " + m.Path("~/elsewhere")).OK()
	m.Inside("true", "--allow-write", "~/elsewhere").Exits(125).Says("only what is yours")
	m.Root("chown " + rig.User + " " + m.Path("~/elsewhere")).OK()
	m.Inside("true", "--allow-write", "~/elsewhere").Exits(125).Says("a file system that can map ids")
	m.Root("umount " + m.Path("~/elsewhere")).OK()
}
