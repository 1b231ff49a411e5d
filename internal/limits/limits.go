// Package limits holds a sandbox to its memory, processor and process limits.
//
// Where a cgroup v2 subtree is delegated to the user, the kernel does that.
// Elsewhere the sandbox is measured from outside, many times a second, so a
// limit can be overshot by what fits between two looks.
package limits

import (
	"os"

	"paddock/internal/fault"
)

// Limits are the bounds; zero is none.
type Limits struct {
	Memory int64
	CPUs   float64
	// PIDs counts processes and threads. The guest's own do not count.
	PIDs int
}

// Target is the sandbox.
type Target struct {
	// PID is the first process inside, from which all others descend.
	PID int
	// Scratch are its file systems in memory. They become the Enforcer's.
	Scratch []*os.File
	// Begun says that PID has children already, which a cgroup would miss, and that
	// nothing inside refuses a fork. So measuring holds each limit, by ending the sandbox.
	Begun bool
	// Panicked is as in fault.Contain. The limits are then no longer held.
	Panicked func(*fault.Panic)
}

// Breach is a limit that was reached.
type Breach struct {
	// Key is "memory" or "pids".
	Key  string
	Used int64
	// Fatal is set where nothing but ending the sandbox holds the limit.
	Fatal bool
}
