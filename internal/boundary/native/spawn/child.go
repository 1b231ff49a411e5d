//go:build linux

package spawn

import (
	"runtime"
	"sync"
	"syscall"

	"paddock/internal/kernel/cpus"
)

// Child is a process that Start makes. Unlike os.Process, it does not begin by
// forking another to try the kernel's pidfd calls.
type Child struct {
	// started is closed once pid and socket, or err, are set.
	started, done chan struct{}
	pid, socket   int
	err           error

	mu sync.Mutex
	// over is set before the id is given up, so that no stranger is signalled.
	over bool
}

// Keep has apart run fork on a thread of its own, and then, if there was a child,
// reaped on that same thread once it has ended.
func Keep(apart func(func()), fork Fork, reaped func()) *Child {
	c := &Child{started: make(chan struct{}), done: make(chan struct{})}
	busy := cpus.Current()
	apart(func() {
		defer close(c.done)
		// Never unlocked. The kernel signals the child when the thread that started it ends.
		runtime.LockOSThread()
		c.pid, c.socket, c.err = paced(fork, busy)
		if close(c.started); c.pid > 0 {
			c.reap()
			reaped()
		}
	})
	return c
}

// Socket waits for the start, and returns the socket whose other end is the
// child's descriptor 3. It is the caller's to close.
func (c *Child) Socket() (int, error) {
	<-c.started
	return c.socket, c.err
}

// PID waits for the start, and returns zero if that failed.
func (c *Child) PID() int {
	if <-c.started; c.err != nil {
		return 0
	}
	return c.pid
}

// Done is closed when the child has been reaped, or could not be started.
func (c *Child) Done() <-chan struct{} { return c.done }

// Kill sends SIGKILL, unless the child is gone.
func (c *Child) Kill() {
	pid := c.PID()
	c.mu.Lock()
	defer c.mu.Unlock()
	if pid > 0 && !c.over {
		_ = syscall.Kill(pid, syscall.SIGKILL) // a child of ours is there until it is reaped
	}
}

func (c *Child) reap() {
	c.await(syscall.WNOWAIT)
	c.mu.Lock()
	c.over = true
	c.mu.Unlock()
	c.await(0)
}

func (c *Child) await(options uintptr) {
	const byPID = 1
	for errno := syscall.EINTR; errno == syscall.EINTR; {
		_, _, errno = syscall.Syscall6(syscall.SYS_WAITID, byPID, uintptr(c.pid), 0, syscall.WEXITED|options, 0, 0)
	}
}
