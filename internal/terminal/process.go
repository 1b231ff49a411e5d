package terminal

import (
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"paddock/internal/wire"
)

// caught is the state of this process's signals, once Catch has been called.
var caught struct {
	once      sync.Once
	signals   chan os.Signal
	inherited chan wire.Inherited
}

// Catch keeps signals from ending this process from now on; Run passes them to
// the command. The work takes a while, so it goes on beside the caller's.
func Catch() <-chan os.Signal {
	caught.once.Do(func() {
		caught.signals, caught.inherited = make(chan os.Signal, 32), make(chan wire.Inherited, 1)
		// These two are read by changing them, so not beside other work.
		umask := unix.Umask(0o077)
		unix.Umask(umask)
		state := wire.Inherited{Umask: umask, Limits: startingLimits()}
		go func() {
			var blocked unix.Sigset_t
			_ = unix.PthreadSigmask(unix.SIG_BLOCK, nil, &blocked)
			state.Blocked = blocked.Val[0]
			for _, s := range []syscall.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU} {
				// Go forgets that any other signal was ignored.
				if swapAction(s, nil).handler == ignoreAction {
					state.Ignored |= bit(s)
				}
			}
			for _, s := range []syscall.Signal{
				unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGQUIT, unix.SIGTSTP, unix.SIGCONT,
				unix.SIGWINCH, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGPIPE,
			} {
				if state.Ignored&bit(s) == 0 {
					signal.Notify(caught.signals, s)
				}
			}
			caught.inherited <- state
		}()
	})
	return caught.signals
}

// inherited waits for Catch, and returns what a child of this process would inherit.
func inherited() wire.Inherited {
	Catch()
	state := <-caught.inherited
	caught.inherited <- state
	return state
}

func bit(s syscall.Signal) uint64 { return 1 << (s - 1) }

// Ends reports whether s asks a process to end.
func Ends(s os.Signal) bool {
	return s == unix.SIGTERM || s == unix.SIGINT || s == unix.SIGHUP || s == unix.SIGQUIT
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

// underShell reports whether this process is in front on a terminal whose
// session another process leads.
func underShell() bool {
	fd, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	session, _ := unix.Getsid(0)
	return session != os.Getpid() && inFront(fd)
}

// inFront reports whether job control lets this process use the terminal.
func inFront(terminal int) bool {
	group, err := unix.IoctlGetUint32(terminal, unix.TIOCGPGRP)
	return err != nil || int(group) == unix.Getpgrp()
}
