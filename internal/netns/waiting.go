package netns

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// HasWaiting reports whether a listener has a connection to accept.
func HasWaiting(listener syscall.Conn) (waiting bool) {
	if raw, err := listener.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			waiting = n > 0
		})
	}
	return waiting
}
