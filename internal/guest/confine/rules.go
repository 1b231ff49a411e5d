//go:build linux

package confine

import (
	"golang.org/x/sys/unix"

	"paddock/internal/plan"
)

// rule refuses system calls.
type rule struct {
	calls []uint32
	// when narrows the rule to some values of one argument; nil is always.
	when   *condition
	errno  unix.Errno
	reason string
}

// condition tests the low 32 bits of an argument. The kernel reads no more of
// those tested here, so comparing all 64 would let a caller through by setting
// a high bit. One of its three tests is set.
type condition struct {
	argument uint32
	oneOf    []uint32
	noneOf   []uint32
	hasBit   uint32
}

var always = []rule{
	{
		calls: []uint32{unix.SYS_IOCTL}, errno: unix.EPERM,
		when:   &condition{argument: 1, oneOf: []uint32{unix.TIOCSTI, unix.TIOCLINUX}},
		reason: "these type into a terminal, where the user's shell would run it (CVE-2017-5226, CVE-2023-28100)",
	},
	{
		calls: []uint32{unix.SYS_SOCKET, unix.SYS_SOCKETPAIR}, errno: unix.EAFNOSUPPORT,
		when:   &condition{noneOf: []uint32{unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK}},
		reason: "vsock and its kin are not held by a network namespace, and rare families load rarely tested code",
	},
	{
		calls: []uint32{unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY}, errno: unix.ENOSYS,
		reason: "the user's kernel keyrings hold credentials, and no namespace hides them",
	},
	{
		calls: []uint32{unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER}, errno: unix.ENOSYS,
		reason: "io_uring makes calls that seccomp does not see; its users fall back on ENOSYS",
	},
	{
		calls: []uint32{unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD}, errno: unix.EPERM,
		reason: "kernel exploits lean on these, and ordinary work does not",
	},
	{
		calls: []uint32{unix.SYS_SYSLOG}, errno: unix.EPERM,
		reason: "the kernel's log tells of the whole machine",
	},
	{
		calls: []uint32{
			unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_KEXEC_LOAD, unix.SYS_KEXEC_FILE_LOAD, unix.SYS_INIT_MODULE,
			unix.SYS_FINIT_MODULE, unix.SYS_DELETE_MODULE, unix.SYS_SWAPON, unix.SYS_SWAPOFF, unix.SYS_ACCT,
		},
		errno:  unix.EPERM,
		reason: "these need capabilities that nothing inside has; refusing them is a second lock",
	},
}

var unlessNested = []rule{
	{
		calls: []uint32{unix.SYS_CLONE, unix.SYS_UNSHARE}, errno: unix.EPERM,
		when:   &condition{hasBit: unix.CLONE_NEWUSER},
		reason: "a new user namespace gives capabilities, and with them much more of the kernel to attack",
	},
	{
		calls: []uint32{unix.SYS_CLONE3}, errno: unix.ENOSYS,
		reason: "its flags lie in memory, which a filter cannot read; libc falls back on clone",
	},
}

var whenProgramsAreListed = []rule{
	{
		calls: []uint32{unix.SYS_MEMFD_CREATE}, errno: unix.ENOSYS,
		reason: "a file in memory has no path, so Landlock would let it run",
	},
}

func rulesFor(c plan.Confinement) []rule {
	rules := append([]rule(nil), always...)
	if !c.Nested {
		rules = append(rules, unlessNested...)
	}
	if len(c.Exec) > 0 {
		rules = append(rules, whenProgramsAreListed...)
	}
	return rules
}
