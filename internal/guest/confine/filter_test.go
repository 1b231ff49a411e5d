//go:build linux

package confine

import (
	"encoding/binary"
	"slices"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"paddock/internal/plan"
)

const testArch = unix.AUDIT_ARCH_X86_64

// verdict runs the filter on one call. The bpf package's machine loads words
// big-endian, so each half of an argument is stored that way.
func verdict(t *testing.T, c plan.Confinement, arch, call uint32, arguments ...uint64) uint32 {
	t.Helper()
	machine, err := bpf.NewVM(compile(rulesFor(c), testArch))
	if err != nil {
		t.Fatal(err)
	}
	data := make([]byte, 64)
	binary.BigEndian.PutUint32(data[offsetCall:], call)
	binary.BigEndian.PutUint32(data[offsetArch:], arch)
	for i, argument := range arguments {
		binary.BigEndian.PutUint32(data[offsetArguments+8*i:], uint32(argument))
		binary.BigEndian.PutUint32(data[offsetArguments+8*i+4:], uint32(argument>>32))
	}
	result, err := machine.Run(data)
	if err != nil {
		t.Fatal(err)
	}
	return uint32(result)
}

func TestFilter(t *testing.T) {
	nested, listed := plan.Confinement{Nested: true}, plan.Confinement{Exec: []string{"/bin/sh"}}
	tests := []struct {
		name      string
		under     plan.Confinement
		call      uint32
		arguments []uint64
		want      unix.Errno
	}{
		{name: "reading is allowed", call: unix.SYS_READ},
		{name: "asking a terminal's size is allowed", call: unix.SYS_IOCTL, arguments: []uint64{0, unix.TIOCGWINSZ}},
		{name: "an argument is not taken for the next rule's call", call: unix.SYS_IOCTL, arguments: []uint64{0, unix.SYS_BPF}},
		{name: "typing into a terminal is refused", call: unix.SYS_IOCTL, arguments: []uint64{0, unix.TIOCSTI}, want: unix.EPERM},
		{name: "a high bit does not hide it", call: unix.SYS_IOCTL, arguments: []uint64{0, 1<<32 | unix.TIOCSTI}, want: unix.EPERM},
		{name: "pasting on a console is refused", call: unix.SYS_IOCTL, arguments: []uint64{0, unix.TIOCLINUX}, want: unix.EPERM},
		{name: "the first listed family is allowed", call: unix.SYS_SOCKET, arguments: []uint64{unix.AF_UNIX}},
		{name: "the last listed family is allowed", call: unix.SYS_SOCKET, arguments: []uint64{unix.AF_NETLINK}},
		{name: "vsock is refused", call: unix.SYS_SOCKET, arguments: []uint64{unix.AF_VSOCK}, want: unix.EAFNOSUPPORT},
		{name: "so is a pair of another family", call: unix.SYS_SOCKETPAIR, arguments: []uint64{unix.AF_TIPC}, want: unix.EAFNOSUPPORT},
		{name: "a child in a new user namespace is refused", call: unix.SYS_CLONE, arguments: []uint64{unix.CLONE_NEWUSER}, want: unix.EPERM},
		{name: "a thread is allowed", call: unix.SYS_CLONE, arguments: []uint64{unix.CLONE_VM | unix.CLONE_THREAD}},
		{name: "a user namespace is refused", call: unix.SYS_UNSHARE, arguments: []uint64{unix.CLONE_NEWUSER | unix.CLONE_NEWNS}, want: unix.EPERM},
		{name: "clone3 seems to be missing", call: unix.SYS_CLONE3, want: unix.ENOSYS},
		{name: "nesting allows a user namespace", under: nested, call: unix.SYS_UNSHARE, arguments: []uint64{unix.CLONE_NEWUSER}},
		{name: "nesting still refuses keyrings", under: nested, call: unix.SYS_KEYCTL, want: unix.ENOSYS},
		{name: "a file in memory is allowed", call: unix.SYS_MEMFD_CREATE},
		{name: "but not where programs are listed", under: listed, call: unix.SYS_MEMFD_CREATE, want: unix.ENOSYS},
		{name: "the x32 numbering is refused", call: x32Bit | unix.SYS_UNSHARE, want: unix.ENOSYS},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			want := uint32(unix.SECCOMP_RET_ALLOW)
			if tt.want != 0 {
				want = unix.SECCOMP_RET_ERRNO | uint32(tt.want)
			}
			if got := verdict(t, tt.under, testArch, tt.call, tt.arguments...); got != want {
				t.Errorf("got %#x, want %#x", got, want)
			}
		})
	}
}

func TestAnotherArchitectureIsKilled(t *testing.T) {
	if got := verdict(t, plan.Confinement{}, unix.AUDIT_ARCH_I386, unix.SYS_READ); got != unix.SECCOMP_RET_KILL_PROCESS {
		t.Errorf("got %#x", got)
	}
}

// The list is written out again here, so that a call dropped from a rule is missed.
func TestJustTheseCallsAreRefusedWhateverTheirArguments(t *testing.T) {
	want := []uint32{
		unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER,
		unix.SYS_IO_URING_REGISTER, unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_SYSLOG,
		unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_KEXEC_LOAD, unix.SYS_KEXEC_FILE_LOAD, unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE,
		unix.SYS_DELETE_MODULE, unix.SYS_SWAPON, unix.SYS_SWAPOFF, unix.SYS_ACCT, unix.SYS_CLONE3,
	}
	for call := range uint32(512) {
		refused := verdict(t, plan.Confinement{}, testArch, call, unix.AF_UNIX) != unix.SECCOMP_RET_ALLOW
		if refused != slices.Contains(want, call) {
			t.Errorf("call %d: refused is %v", call, refused)
		}
	}
}

func TestEveryRuleHoldsAndHasItsReason(t *testing.T) {
	strictest := plan.Confinement{Exec: []string{"/bin/sh"}}
	for _, r := range rulesFor(strictest) {
		for _, call := range r.calls {
			if r.when == nil && verdict(t, strictest, testArch, call) != unix.SECCOMP_RET_ERRNO|uint32(r.errno) {
				t.Errorf("call %d gets through, though %s", call, r.reason)
			}
		}
		if r.reason == "" {
			t.Errorf("the rule for %v gives no reason", r.calls)
		}
	}
}
