// Package driver is the contract between paddockd's API and whatever holds its
// sandboxes. A driver knows nothing of teams, lifetimes or HTTP.
package driver

import (
	"context"
	"errors"
	"io"
	"net"
	"syscall"
	"time"

	"paddock/internal/fault"
)

const (
	// User is the one account inside, and Home its folder.
	User = "user"
	Home = "/home/user"
	// Helper is where every sandbox has the program of package files.
	Helper = "/run/paddock/bin/paddock-files"
)

// Driver makes sandboxes. Its methods may be called from several goroutines,
// but one at a time for each id.
type Driver interface {
	// Templates returns the resources that each template gives.
	Templates() map[string]Resources
	// Start runs a sandbox, with the files that its id had before, if any.
	Start(Spec) (Box, error)
	// Remove deletes the files of a sandbox that is not running.
	Remove(id string) error
	// Stored lists the ids that have files.
	Stored() ([]string, error)
}

// Watcher is a Driver whose sandboxes can lose their files at any time.
type Watcher interface {
	// OnLost has lose called, from any goroutine and until it is removed, for each that has.
	OnLost(lose func(id string))
}

// ErrLost is from Start, for a sandbox whose files are gone for good.
var ErrLost = errors.New("the sandbox's files are gone")

// Resources are a sandbox's limits. Sizes are in bytes.
type Resources struct {
	CPUs         int
	Memory, Disk int64
}

// Spec is what a client chose.
type Spec struct {
	ID, Template string
	Egress       Egress
	// Again is set if it has run before, and so should have files.
	Again bool
	// Panicked, if set, hears of a bug that has ended the sandbox's processes.
	Panicked func(*fault.Panic)
}

// Usage is what a sandbox has used: processor time so far, and bytes now.
type Usage struct {
	CPU          time.Duration
	Memory, Disk int64
}

// Box is a running sandbox. All that comes out of it is hostile.
type Box interface {
	Run(Command) (*Process, error)
	// Dial connects to a TCP port on its loopback.
	Dial(port int) (net.Conn, error)
	// SetEgress takes effect on open connections too.
	SetEgress(Egress) error
	// Freeze stops every process and the network, until thaw is called.
	Freeze() (thaw func(), err error)
	Usage() Usage
	// Context ends with the sandbox's processes; its cause says why.
	Context() context.Context
	// Close ends all processes and keeps the files. Call it once.
	Close() error
}

// Size is a terminal's.
type Size struct {
	Cols uint16 `json:"cols"`
	Rows uint16 `json:"rows"`
}

// Command is a program to run inside.
type Command struct {
	Argv []string
	// Env is set over the sandbox's own variables.
	Env map[string]string
	Dir string
	// Terminal, if set, puts all three streams on a terminal.
	Terminal *Size
}

// Process is a running command.
type Process struct {
	// PID is its id inside.
	PID   int
	Stdin Input
	// Stderr is nil on a terminal.
	Stdout, Stderr io.Reader
	Control
}

// Input is a stream whose reader may never read.
type Input interface {
	io.WriteCloser
	SetWriteDeadline(time.Time) error
}

// Control steers a Process.
type Control interface {
	Signal(syscall.Signal) error
	Resize(Size) error
	// Wait returns an error if the sandbox ended first. Call it at most once.
	Wait() (syscall.WaitStatus, error)
	// Close hangs up a process that still runs, and frees its streams.
	Close()
}

// InvalidError is a failure that the client's request is to blame for.
type InvalidError string

func (e InvalidError) Error() string { return string(e) }
