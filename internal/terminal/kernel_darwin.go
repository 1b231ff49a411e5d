package terminal

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/kernel"
)

// seesReaders is false: macOS tells neither when a terminal is read nor when its
// modes change. A command that has the terminal to itself so gets it raw at once.
const seesReaders = false

// poll stands on select, because poll(2) refuses devices here.
func poll(fds []unix.PollFd, milliseconds int) (int, error) {
	var read, write unix.FdSet
	var timeout *unix.Timeval
	count := 0
	setOf := func(fd unix.PollFd) *unix.FdSet {
		if fd.Events == unix.POLLOUT {
			return &write
		}
		return &read
	}
	for i, fd := range fds {
		if fd.Fd >= unix.FD_SETSIZE {
			return unix.Poll(fds, milliseconds)
		}
		setOf(fd).Set(int(fd.Fd))
		fds[i].Revents, count = 0, max(count, int(fd.Fd)+1)
	}
	if milliseconds >= 0 {
		timeout = new(unix.NsecToTimeval(int64(milliseconds) * int64(time.Millisecond)))
	}
	ready, err := unix.Select(count, &read, &write, nil, timeout)
	for i, fd := range fds {
		if err == nil && setOf(fd).IsSet(int(fd.Fd)) {
			fds[i].Revents = fd.Events
		}
		// A terminal that has hung up is revoked, and answers no request.
		if _, gone := unix.IoctlGetTermios(int(fd.Fd), kernel.GetModes); errors.Is(gone, unix.EIO) || errors.Is(gone, unix.EBADF) || errors.Is(gone, unix.ENXIO) {
			fds[i].Revents |= unix.POLLHUP
		}
	}
	return ready, err
}

// deviceOf fails for what is not a terminal.
func deviceOf(fd int) (uint32, error) {
	var st unix.Stat_t
	_, err := unix.IoctlGetTermios(fd, kernel.GetModes)
	if err == nil {
		err = unix.Fstat(fd, &st)
	}
	return uint32(st.Rdev), err
}

// namesOf lists the paths by which a terminal may be opened again.
func namesOf(fd int) []string {
	path, _ := kernel.PathOfDescriptor(fd) // an empty name opens nothing
	return []string{path}
}

func (*relay) sessionMayBePolling() bool { return true }

// openSlave names the other end by the master's minor number, as ptsname does.
func openSlave(master *os.File) (*os.File, error) {
	info, err := master.Stat()
	if err != nil {
		return nil, err
	}
	var clone unix.Stat_t
	device := uint64(info.Sys().(*syscall.Stat_t).Rdev)
	// The file comes from inside, and must not lead to another terminal of the user's.
	if unix.Stat("/dev/ptmx", &clone) != nil || info.Mode()&os.ModeCharDevice == 0 || unix.Major(device) != unix.Major(uint64(clone.Rdev)) {
		return nil, unix.ENOTTY
	}
	return os.OpenFile(fmt.Sprintf("/dev/ttys%03d", unix.Minor(device)), unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK, 0)
}

// startingSignals returns the ignored signals that Go keeps note of. The mask is not passed on.
func startingSignals() (ignored, blocked uint64) {
	for _, s := range []syscall.Signal{unix.SIGHUP, unix.SIGINT} {
		if signal.Ignored(s) {
			ignored |= bit(s)
		}
	}
	return ignored, 0
}

// startingLimits returns none: a command inherits those that the sandbox was started with.
func startingLimits() []unix.Rlimit { return nil }

// suffer gives s its default effect on this process, and first sends it to the
// rest of the process group if asked. After a stop it returns once continued.
func suffer(s syscall.Signal, group bool) {
	signal.Ignore(s)
	if group {
		_ = unix.Kill(0, s)
	}
	if s == unix.SIGINT {
		// Go ends by a signal that it catches for nobody.
		signal.Notify(make(chan os.Signal, 1), s)
		signal.Reset(s)
		_ = unix.Kill(os.Getpid(), s)
		time.Sleep(time.Second)
		return
	}
	// Go never gives a stop signal its default effect back. SIGSTOP has the same,
	// but also where no shell could continue the process.
	if session, _ := unix.Getsid(0); session != unix.Getpgrp() {
		_ = unix.Kill(os.Getpid(), unix.SIGSTOP)
	}
	if s == unix.SIGTSTP {
		signal.Notify(caught.signals, s)
	}
}
