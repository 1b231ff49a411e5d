package terminal

import (
	"os"
	"os/signal"
	"sync"
	"syscall"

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
			state.Ignored, state.Blocked = startingSignals()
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
	group, err := unix.IoctlGetInt(terminal, unix.TIOCGPGRP)
	return err != nil || group == unix.Getpgrp()
}
