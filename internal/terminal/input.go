package terminal

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// glance is the pause between looks at input that nothing has asked for yet,
	// and longGlance that between looks at the terminal from the background.
	// The kernel announces neither a new reader nor a move to the front.
	glance, longGlance = 25 * time.Millisecond, 250 * time.Millisecond
	// pollerPatience is how long a line is kept from a command that waits for
	// descriptors, which may not be its terminal; patience, from any command,
	// since one that only looks now and then cannot be caught at it.
	pollerPatience, patience = 100 * time.Millisecond, 5 * time.Second
	// maxThreads bounds the search for a thread that waits for descriptors.
	maxThreads = 256
)

// copyInput passes on what the user types, once something inside wants it.
func (r *relay) copyInput() {
	defer close(r.inputDone)
	buffer := make([]byte, 4096)
	var waiting time.Time // since when there has been input
	for pause := time.Duration(0); ; {
		fds := []unix.PollFd{{Fd: int32(r.wake), Events: unix.POLLIN}, {Fd: int32(r.user.fd), Events: unix.POLLIN}}
		if pause > 0 {
			_, _ = poll(fds[:1], int(pause.Milliseconds()))
			_, _ = poll(fds, 0)
		} else {
			_, _ = poll(fds, -1)
		}
		_, _ = unix.Read(r.wake, buffer)
		switch {
		case fds[1].Revents&^unix.POLLIN != 0:
			// The user's terminal has hung up, so the command's does too.
			_ = r.master.Close()
			return
		case fds[1].Revents == 0:
			waiting = time.Time{}
		case waiting.IsZero():
			waiting = time.Now()
		}
		var input []byte
		if input, pause = r.takeInput(buffer, waiting); pause < 0 {
			return
		}
		if len(input) > 0 {
			r.writeInput(input)
		}
	}
}

// takeInput returns what to pass on, and how long to wait before looking again:
// zero is until there is input, and less than zero is never.
func (r *relay) takeInput(buffer []byte, waiting time.Time) ([]byte, time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.adjust()
	switch {
	case r.finished:
		return nil, -1
	case r.paused:
		return nil, longGlance
	case !inFront(r.user.fd):
		if r.hasReader() {
			r.block(unix.SIGTTIN)
		}
		return nil, longGlance
	case waiting.IsZero():
		r.resize() // a job gets no SIGWINCH while it is behind
		return nil, 0
	case !r.raw && !r.asksForInput(time.Since(waiting)):
		// The lines of a paste follow each other closely.
		return nil, min(max(time.Since(r.lastLine), time.Millisecond), glance)
	}
	n, err := unix.Read(r.user.fd, buffer)
	if err != nil {
		return nil, glance
	}
	input := buffer[:n]
	if r.raw {
		r.interrupted = bytes.IndexByte(input, r.modes.Cc[unix.VINTR]) >= 0
		return input, 0
	}
	if r.modes.Lflag&unix.ECHO != 0 && n > 0 {
		r.echoes.expect(echoOf(input, r.modes))
	}
	r.lastLine = time.Now()
	if byLine(modesOf(r.user.fd)) && !bytes.HasSuffix(input, []byte("\n")) {
		input = append(input, r.modes.Cc[unix.VEOF]) // what ended this line
	}
	return input, 0
}

// asksForInput judges whether input that has waited so long is for the command.
func (r *relay) asksForInput(waited time.Duration) bool {
	if r.far {
		return byLine(modesOf(r.user.fd)) // unless a pager has the keys
	}
	unread := 0
	with(r.slave, func(fd int) {
		// Unlike TIOCINQ, poll first lets the kernel deliver what is on its way.
		unread, _ = poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
	})
	switch {
	case unread != 0:
		return false
	case r.hasReader():
		return true
	case waited < pollerPatience || !byLine(modesOf(r.user.fd)): // a pager has the keys
		return false
	case waited >= patience:
		return true
	}
	return r.sessionMayBePolling()
}

// hasReader reports whether a process is blocked in a read of the command's
// terminal. It then holds a lock that even an empty read needs.
func (r *relay) hasReader() bool {
	var err error
	with(r.slave, func(fd int) { _, err = unix.Read(fd, nil) })
	return errors.Is(err, unix.EAGAIN)
}

// mayBePolling reports whether a thread of pid or of its descendants is waiting
// for descriptors. On a kernel that does not tell, it says yes.
func mayBePolling(pid string) bool {
	if unix.Access("/proc/thread-self/wchan", unix.F_OK) != nil || unix.Access("/proc/thread-self/children", unix.F_OK) != nil {
		return true
	}
	threads := 0
	for queue := []string{pid}; len(queue) > 0; queue = queue[1:] {
		dir := "/proc/" + queue[0] + "/task/"
		tasks, _ := os.ReadDir(dir)
		for _, task := range tasks {
			// A thread that has ended waits for nothing.
			where, _ := os.ReadFile(dir + task.Name() + "/wchan")
			children, _ := os.ReadFile(dir + task.Name() + "/children")
			if threads++; threads > maxThreads {
				return true
			}
			for _, word := range []string{"poll", "select", "io_cqring"} {
				if bytes.Contains(where, []byte(word)) {
					return true
				}
			}
			queue = append(queue, strings.Fields(string(children))...)
		}
	}
	return false
}
