// Package watch is the live view of running sandboxes, in which the user
// answers their questions. It shows what supervisors and logs tell it, all of
// it escaped, and decides nothing.
package watch

import (
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/kernel"
	"paddock/internal/userenv"
)

// The operations that a supervisor serves for the view.
const (
	// OpStatus replies with a Status.
	OpStatus = "status"
	// OpAnswer takes an Answer.
	OpAnswer = "answer"
)

// Status is what a supervisor tells of its sandbox.
type Status struct {
	// PID is the host's id for the first process inside.
	PID       int        `json:"-"`
	Listening []int      `json:"listening"`
	Published []int      `json:"published"`
	Grants    []Grant    `json:"grants"`
	Questions []Question `json:"questions"`
}

// Grant is access that was given while a sandbox runs.
type Grant struct {
	// Kind is "host", "read", "write" or "port".
	Kind   string `json:"kind"`
	Target string `json:"target"`
	// Expires is zero for a grant that lasts as long as the sandbox.
	Expires time.Time `json:"expires,omitzero"`
}

// String names what was granted, as in "writing /srv/out".
func (g Grant) String() string {
	return map[string]string{"read": "reading ", "write": "writing ", "port": "port "}[g.Kind] + g.Target
}

// Question is a connection that waits for the user.
type Question struct {
	// ID is unique within one sandbox.
	ID       int       `json:"id"`
	Host     string    `json:"host"`
	Port     int       `json:"port"`
	Deadline time.Time `json:"deadline"`
}

func (q Question) target() string { return net.JoinHostPort(q.Host, strconv.Itoa(q.Port)) }

// entry is what a lasting yes allows: a web site whole, or else the one port.
func (q Question) entry() string {
	if q.Port == 80 || q.Port == 443 {
		return q.Host
	}
	return q.target()
}

// Answer settles the connections that wait on a question, and no later ones.
type Answer struct {
	ID    int
	Allow bool
}

func presencePath(env userenv.Env) string { return filepath.Join(env.RunDir(), "watch.lock") }

// attend tells every sandbox that someone can answer, until the file is closed.
// A lock does this even for one that asks before the view has found it.
func attend(env userenv.Env) (*os.File, error) {
	if err := os.MkdirAll(env.RunDir(), 0o700); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(presencePath(env), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.FcntlFlock(f.Fd(), kernel.SetLock, &unix.Flock_t{Type: unix.F_RDLCK}); err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

// Attended reports whether a view is open in a terminal.
func Attended(env userenv.Env) bool {
	f, err := os.Open(presencePath(env))
	if err != nil {
		return false
	}
	defer f.Close()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(f.Fd(), kernel.GetLock, &lock) == nil && lock.Type != unix.F_UNLCK
}
