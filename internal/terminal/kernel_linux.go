package terminal

import (
	"os"
	"runtime"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// seesReaders says that the kernel tells when a terminal is read or its modes change.
const seesReaders = true

func poll(fds []unix.PollFd, milliseconds int) (int, error) { return unix.Poll(fds, milliseconds) }

// deviceOf fails for what is not a terminal.
func deviceOf(fd int) (uint32, error) { return unix.IoctlGetUint32(fd, unix.TIOCGDEV) }

// namesOf lists the paths by which a terminal may be opened again.
func namesOf(fd int) []string { return []string{"/dev/tty", "/proc/self/fd/" + strconv.Itoa(fd)} }

func (r *relay) sessionMayBePolling() bool {
	var leader uint32
	with(r.master, func(fd int) { leader, _ = unix.IoctlGetUint32(fd, unix.TIOCGSID) })
	return mayBePolling(strconv.Itoa(int(leader)))
}

// startingSignals returns the signals that this process was started ignoring and blocking.
func startingSignals() (ignored, blocked uint64) {
	var mask unix.Sigset_t
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, nil, &mask)
	for _, s := range []syscall.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU} {
		// Go forgets that any other signal was ignored.
		if swapAction(s, nil).handler == ignoreAction {
			ignored |= bit(s)
		}
	}
	return ignored, mask.Val[0]
}

// startingLimits returns the limits that this process was started with.
func startingLimits() []unix.Rlimit {
	limits := make([]unix.Rlimit, unix.RLIMIT_RTTIME+1)
	var raised unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &raised)
	// Go raises the limit on open files, and shows the old one only by putting
	// it back before an exec, even one that must fail.
	_ = syscall.Exec("", nil, nil)
	for resource := range limits {
		_ = unix.Getrlimit(resource, &limits[resource])
	}
	// Setrlimit would make Go forget the old limit for its own children.
	_, _, _ = unix.RawSyscall6(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, uintptr(unsafe.Pointer(&raised)), 0, 0, 0)
	return limits
}

// action is the kernel's struct sigaction. os/signal cannot give a signal its
// default effect back.
type action struct{ handler, flags, restorer, mask uint64 }

const ignoreAction = 1

// swapAction installs next, unless it is nil, and returns what was there.
func swapAction(s syscall.Signal, next *action) (previous action) {
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(s),
		uintptr(unsafe.Pointer(next)), uintptr(unsafe.Pointer(&previous)), unsafe.Sizeof(previous.mask), 0, 0)
	return previous
}

// suffer gives s its default effect on this process, and first sends it to the
// rest of the process group if asked. After a stop it returns once continued; it
// does so at once where no shell could continue it, as the kernel then drops s.
func suffer(s syscall.Signal, group bool) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	previous := swapAction(s, &action{handler: ignoreAction})
	if group {
		_ = unix.Kill(0, s)
	}
	swapAction(s, &action{})
	_ = unix.Tgkill(os.Getpid(), unix.Gettid(), s)
	swapAction(s, &previous)
}

func openSlave(master *os.File) (*os.File, error) {
	fd, errno := uintptr(0), unix.EBADF
	with(master, func(master int) {
		fd, _, errno = unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER,
			unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC)
	})
	if errno != 0 {
		return nil, errno
	}
	return os.NewFile(fd, "pts"), nil
}
