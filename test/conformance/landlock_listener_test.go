//go:build linux

package conformance

import (
	"fmt"
	"testing"

	"golang.org/x/sys/unix"
)

// The kernel reads a filter before it looks for another listener. So with no filter
// to read, EBUSY is the sandbox's own answer, which does not need a living broker.
func TestLandlockGivesNoCommandAListener(t *testing.T) {
	m := landlockMachine(t)
	m.Write("ask.py", fmt.Sprintf(`import ctypes, errno
libc = ctypes.CDLL(None, use_errno=True)
for flags in 0, %d:
    libc.prctl(%d, 1, 0, 0, 0)
    libc.syscall(%d, %d, flags, None)
    print(errno.errorcode[ctypes.get_errno()])
`, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, unix.PR_SET_NO_NEW_PRIVS, unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER))
	m.Exec(landlockArgs("python3 ask.py")...).OK().Is("EFAULT\nEBUSY")
	m.Outside("python3 ask.py").OK().Is("EFAULT\nEFAULT")
}
