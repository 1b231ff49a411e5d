//go:build linux

package guest

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/wire"
)

// grace is how long a process has to end once it has been asked to.
const grace = 2 * time.Second

// job is one running command. It leads a process group of its own.
type job struct {
	pid int
	// leader is the session leader above a command that has a terminal, or zero.
	leader int
	stops  chan struct{}
	exit   chan syscall.WaitStatus

	// lastSignal is the latest that was sent to the command alone.
	lastSignal syscall.Signal
	// thaw is set while the job is frozen.
	thaw func()
}

// startError is why a command did not start.
type startError struct {
	stage wire.Stage
	err   error
}

func (e *startError) report() wire.Report {
	return wire.Report{State: wire.Failed, Stage: e.stage, Errno: errnoOf(e.err)}
}

// errnoOf returns err as a number, which is all that a Report carries.
func errnoOf(err error) syscall.Errno {
	if errno, ok := errors.AsType[syscall.Errno](err); ok || err == nil {
		return errno
	}
	return syscall.EIO
}

// serveCommand runs the one command that arrives on conn, and closes conn.
func (g *guest) serveCommand(conn *wire.Conn) {
	defer conn.Close()
	var command wire.Command
	files, err := conn.Receive(&command)
	if err != nil {
		return
	}
	if command.TerminateAll {
		terminateAll()
		return
	}
	stdio, failure := g.openStreams(command.Terminal, files)
	var j *job
	if failure == nil {
		g.confined(func() { j, failure = g.commands.start(&command, stdio) })
	}
	if failure == nil && stdio.master != nil {
		_ = conn.Send(wire.Report{State: wire.Started, PID: j.pid}, stdio.master) // follow sees a closed channel
	} else if failure == nil && command.Announce {
		_ = conn.Send(wire.Report{State: wire.Started, PID: j.pid})
	}
	stdio.handedOver()
	if failure != nil {
		_ = stdio.settle() // nothing was written
		_ = conn.Send(failure.report())
		return
	}
	j.follow(conn, stdio, g.commands.unreported.Done)
}

// follow carries out orders and reports on the job, until both it and the
// channel have ended.
func (j *job) follow(conn *wire.Conn, stdio *streams, reported func()) {
	orders := make(chan wire.Order)
	go receiveOrders(conn, orders)
	var overdue <-chan time.Time
	for {
		select {
		case order, open := <-orders:
			if open {
				j.obey(order)
				continue
			}
			orders, overdue = nil, time.After(grace)
			j.signalGroup(unix.SIGHUP)
			j.obey(wire.Order{Verb: wire.Thaw})
		case <-overdue:
			j.signalGroup(unix.SIGKILL)
		case <-j.stops:
			// The news may be of a freeze that is over by now.
			if j.thaw == nil && readStat(j.pid).stopped {
				_ = conn.Send(wire.Report{State: wire.Stopped})
			}
		case status := <-j.exit:
			if status.Signaled() && status.Signal() == j.lastSignal {
				// It had no chance to pass the signal on to its children.
				j.signalGroup(j.lastSignal)
			}
			_ = conn.Send(wire.Report{State: wire.Exited, Status: status, Errno: errnoOf(stdio.settle())})
			reported()
			for open := orders != nil; open; {
				_, open = <-orders // the host may still hand the terminal back
			}
			return
		}
	}
}

func receiveOrders(conn *wire.Conn, orders chan<- wire.Order) {
	defer close(orders)
	for {
		var order wire.Order
		files, err := conn.Receive(&order)
		if err != nil {
			return
		}
		if order.Verb == wire.KeepTerminal && len(files) == 1 {
			go discard(files[0])
			continue
		}
		wire.CloseAll(files)
		orders <- order
	}
}

// discard reads a terminal's output until nothing has the terminal open.
func discard(master *os.File) {
	_, _ = io.Copy(io.Discard, master)
	_ = master.Close()
}

func (j *job) obey(order wire.Order) {
	switch order.Verb {
	case wire.SignalProcess:
		j.lastSignal = order.Signal
		_ = unix.Kill(j.pid, order.Signal)
	case wire.SignalJob:
		if front := readStat(j.leader).foreground; front > 1 && front != j.leader {
			_ = unix.Kill(-front, order.Signal)
		} else {
			j.signalGroup(order.Signal)
		}
	case wire.FreezeJob:
		j.thaw = func() {}
		j.signalGroup(unix.SIGSTOP)
	case wire.FreezeAll:
		j.thaw = freezeAll()
	case wire.Thaw:
		if j.thaw != nil {
			j.thaw()
			j.thaw = nil
		}
		j.signalGroup(unix.SIGCONT)
	case wire.KeepTerminal: // came without a terminal
	}
}

// signalGroup signals the job's process group, and the command if it has left it.
func (j *job) signalGroup(signal syscall.Signal) {
	_ = unix.Kill(-j.pid, signal)
	if group, err := unix.Getpgid(j.pid); err == nil && group != j.pid {
		_ = unix.Kill(j.pid, signal)
	}
}

func (j *job) noteStop() {
	select {
	case j.stops <- struct{}{}:
	default:
	}
}
