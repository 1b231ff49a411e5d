//go:build linux

package guest

import (
	"errors"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"paddock/internal/guest/confine"
	"paddock/internal/kernel"
	"paddock/internal/plan"
	"paddock/internal/wire"
)

// Runner is the guest's way with commands, for a process whose root another has
// built. There can be one in a process, and it reaps all of its children.
type Runner struct{ guest guest }

// reapsOrphans is set where the guest is not PID 1, and so must find the
// sandbox's processes among its own descendants.
var reapsOrphans bool

// NewRunner makes this process the keeper of all that it starts.
func NewRunner() (*Runner, error) {
	// Commands share this process's uid; this keeps them out of its memory and descriptors.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return nil, err
	}
	if reapsOrphans = os.Getpid() != 1; reapsOrphans {
		if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
			return nil, err
		}
	}
	r := &Runner{guest{ownStreams: true}}
	go r.guest.reap()
	go swallowStrays()
	return r, nil
}

// Confine makes the thread that commands start from. Call it once, before the
// rest. With unconfined, that thread only gives up its privileges.
func (r *Runner) Confine(c plan.Confinement, features plan.Features, unconfined bool) error {
	r.guest.commands.most = c.Processes
	if unconfined {
		return r.guest.startLauncher(confine.Unprivileged)
	}
	return r.guest.startLauncher(func() error { return confine.Thread(c, features) })
}

// Channel returns the host's end of a channel that runs one command, which is
// given the files as they are.
func (r *Runner) Channel() (*wire.Conn, error) {
	ours, theirs, err := wire.Pair()
	if err != nil {
		return nil, err
	}
	conn, err := wire.GuestEnd(theirs)
	if err != nil {
		return nil, errors.Join(err, ours.Close())
	}
	go r.guest.serveCommand(conn)
	return wire.HostEnd(ours)
}

// Listen listens where commands may connect.
func (r *Runner) Listen(network, address string) (listener net.Listener, err error) {
	r.guest.confined(func() { listener, err = net.Listen(network, address) })
	return listener, err
}

// KillAll returns when no command is left, and lets no more start.
func (r *Runner) KillAll() { r.guest.killAll() }

// descendants returns those of pids that this process is above, in the same order.
func descendants(pids []int) []int {
	parents := map[int]int{}
	for _, pid := range pids {
		parents[pid] = kernel.ReadStat(pid).Parent
	}
	var below []int
	for _, pid := range pids {
		// The count ends a loop of ids that were given out again during the reading.
		for above, steps := parents[pid], 0; above != 0 && steps < len(pids); above, steps = parents[above], steps+1 {
			if above == os.Getpid() {
				below = append(below, pid)
				break
			}
		}
	}
	return below
}

// signalDescendants looks again after a signal that cannot be caught, since a
// process may have forked meanwhile.
func signalDescendants(signal unix.Signal) {
	for done, found := map[int]bool{}, true; found; {
		found = false
		for _, pid := range otherProcesses() {
			if !done[pid] {
				done[pid], found = true, signal == unix.SIGKILL || signal == unix.SIGSTOP
				_ = unix.Kill(pid, signal)
			}
		}
	}
}
