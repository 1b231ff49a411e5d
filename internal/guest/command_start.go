//go:build linux

package guest

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"paddock/internal/wire"
)

// start runs on the confined thread, whose confinement the command inherits.
func (c *commands) start(command *wire.Command, stdio *streams) (*job, *startError) {
	command.Inherited.Limits = withMostProcesses(command.Inherited.Limits, c.most)
	child, failure := prepareChild(command, stdio)
	if failure == nil && c.inPlace != nil {
		failure = c.inPlace.relocate(child, command)
	}
	if failure != nil {
		return nil, failure
	}
	news, newsWriter, err := os.Pipe()
	if err != nil {
		return nil, &startError{wire.StageSetup, err}
	}
	defer news.Close()
	child.news = newsWriter.Fd()
	j := &job{stops: make(chan struct{}, 1), exit: make(chan syscall.WaitStatus, 1)}
	childEnds := []*os.File{newsWriter}
	if stdio.slave != nil {
		stops, stopsWriter, err := os.Pipe()
		if err != nil {
			wire.CloseAll(childEnds)
			return nil, &startError{wire.StageSetup, err}
		}
		child.stops, childEnds = stopsWriter.Fd(), append(childEnds, stopsWriter)
		go j.hearStops(stops)
	}
	if failure := c.launch(j, child, news, childEnds); failure != nil {
		return nil, failure
	}
	// A successful exec closes the pipe.
	if _, failure := readNews(news); failure != nil && !errors.Is(failure.err, io.EOF) {
		c.unreported.Done()
		return nil, failure
	}
	return j, nil
}

// launch forks, closes childEnds, and enters the command in the table.
func (c *commands) launch(j *job, child *childSetup, news *os.File, childEnds []*os.File) *startError {
	program := child.program()
	defer program.pinner.Unpin()
	c.mu.Lock()
	defer c.mu.Unlock()
	var err error = unix.ESHUTDOWN
	if !c.closed {
		j.pid, err = program.fork()
	}
	wire.CloseAll(childEnds)
	if err != nil {
		return &startError{wire.StageSetup, err}
	}
	select {
	case c.births() <- struct{}{}:
	default:
	}
	if child.hasTerminal {
		var failure *startError
		j.leader = j.pid
		if j.pid, failure = readNews(news); failure != nil {
			return failure
		}
	}
	if c.jobs == nil {
		c.jobs = map[int]*job{}
	}
	c.jobs[j.pid] = j
	c.unreported.Add(1)
	return nil
}

// readNews reads a record of a program: a process id, or a failure.
func readNews(news io.Reader) (int, *startError) {
	var record [8]byte
	if _, err := io.ReadFull(news, record[:]); err != nil {
		return 0, &startError{wire.StageSetup, err}
	}
	stage, value := wire.Stage(binary.NativeEndian.Uint32(record[:])), binary.NativeEndian.Uint32(record[4:])
	if stage != 0 {
		return 0, &startError{stage, syscall.Errno(value)}
	}
	return int(value), nil
}

// hearStops passes on the stops that the session leader sees.
func (j *job) hearStops(stops *os.File) {
	defer stops.Close()
	for {
		if _, err := stops.Read(make([]byte, 1)); err != nil {
			return
		}
		j.noteStop()
	}
}

func prepareChild(command *wire.Command, stdio *streams) (*childSetup, *startError) {
	path, script, stage, err := Program(command)
	if err != nil {
		return nil, &startError{stage, err}
	}
	child := &childSetup{inherited: command.Inherited, ownSession: !leadsSession()}
	child.inherited.Limits = withinOwnLimits(command.Inherited.Limits)
	var errs [5]error
	child.path, errs[0] = syscall.BytePtrFromString(path)
	child.dir, errs[1] = syscall.BytePtrFromString(command.Dir)
	child.argv, errs[2] = syscall.SlicePtrFromStrings(command.Argv)
	child.env, errs[3] = syscall.SlicePtrFromStrings(command.Env)
	if script != nil {
		child.script, errs[4] = syscall.SlicePtrFromStrings(script)
	}
	if err := errors.Join(errs[:]...); err != nil {
		return nil, &startError{wire.StageSetup, err}
	}
	for i, f := range stdio.child {
		child.stdio[i] = f.Fd()
	}
	if stdio.slave != nil {
		child.hasTerminal, child.terminal = true, stdio.slave.Fd()
	}
	return child, nil
}

// leadsSession reports whether the guest has left the user's session, and with
// it the user's terminal.
func leadsSession() bool {
	session, err := unix.Getsid(0)
	return err == nil && session == os.Getpid()
}

// withinOwnLimits lowers limits to the guest's, which may be the sandbox's policy.
func withinOwnLimits(limits []unix.Rlimit) []unix.Rlimit {
	for resource := range limits {
		var own unix.Rlimit
		if unix.Getrlimit(resource, &own) != nil {
			return limits[:resource]
		}
		limits[resource] = unix.Rlimit{Cur: min(limits[resource].Cur, own.Max), Max: min(limits[resource].Max, own.Max)}
	}
	return limits
}
