//go:build linux

package guest

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"paddock/internal/wire"
)

const (
	signalCount = 64
	sigsetSize  = signalCount / 8
	// lastFD ends a range of descriptors that has no end. gVisor takes none higher.
	lastFD = 1<<31 - 1
)

// childSetup is a command in the kernel's terms.
type childSetup struct {
	path, dir *byte
	argv, env []*byte
	// script is the argv to fall back on for a file without #!, or nil.
	script    []*byte
	stdio     [3]uintptr
	inherited wire.Inherited
	// ownSession parts a command without a terminal from the guest's session.
	ownSession bool

	hasTerminal bool
	terminal    uintptr
	// news is as in program; stops takes a byte at each stop.
	news, stops uintptr
}

// must is a call whose failure ends the child.
func must(stage wire.Stage, trap uintptr, args ...uintptr) systemCall {
	c := systemCall{trap: trap, stage: stage}
	copy(c.args[:], args)
	return c
}

// attempt is a call that may fail.
func attempt(trap uintptr, args ...uintptr) systemCall { return must(0, trap, args...) }

// pin returns an address that holds until p's pinner is released.
func pin[T any](p *program, value *T) uintptr {
	p.pinner.Pin(value)
	return uintptr(unsafe.Pointer(value))
}

// program lists the child's calls. The caller must release its pinner.
func (c *childSetup) program() *program {
	p := &program{news: c.news}
	switch {
	case c.hasTerminal:
		c.addLeader(p)
	case c.ownSession:
		p.command = append(p.command, must(wire.StageSetup, unix.SYS_SETSID))
	default:
		p.command = append(p.command, must(wire.StageSetup, unix.SYS_SETPGID))
	}
	// Go keeps 0 to 2 open, so none of stdio is among them.
	for i, fd := range c.stdio {
		p.command = append(p.command, must(wire.StageSetup, unix.SYS_DUP3, fd, uintptr(i)))
	}
	p.command = append(p.command,
		must(wire.StageSetup, unix.SYS_CLOSE_RANGE, uintptr(len(c.stdio)), lastFD, unix.CLOSE_RANGE_CLOEXEC),
		must(wire.StageFolder, unix.SYS_CHDIR, pin(p, c.dir)))
	c.addInheritance(p)

	env := pin(p, &c.env[0])
	exec := must(wire.StageExec, unix.SYS_EXECVE, pin(p, c.path), pin(p, &c.argv[0]), env)
	if c.script != nil {
		exec.excused = unix.ENOEXEC
		p.command = append(p.command, exec)
		exec = must(wire.StageExec, unix.SYS_EXECVE, pin(p, c.script[0]), pin(p, &c.script[0]), env)
	}
	p.command = append(p.command, exec)
	return p
}

func (c *childSetup) addInheritance(p *program) {
	p.command = append(p.command, attempt(unix.SYS_UMASK, uintptr(c.inherited.Umask)))
	for resource := range c.inherited.Limits {
		p.command = append(p.command, attempt(unix.SYS_PRLIMIT64, 0, uintptr(resource), pin(p, &c.inherited.Limits[resource])))
	}
	// A struct sigaction starts with its handler: SIG_DFL is 0, and SIG_IGN is 1.
	actions := [2]uintptr{pin(p, &[4]uint64{0}), pin(p, &[4]uint64{1})}
	for bit := range uintptr(signalCount) {
		p.command = append(p.command, attempt(unix.SYS_RT_SIGACTION, bit+1, actions[c.inherited.Ignored>>bit&1], 0, sigsetSize))
	}
	p.command = append(p.command, attempt(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, pin(p, &c.inherited.Blocked), 0, sigsetSize))
}

func (c *childSetup) addLeader(p *program) {
	// The leader never execs, so it drops the guest's descriptors itself, but for these.
	const terminal, stops = 0, 1
	pid, record, child := pin(p, &p.pid), pin(p, &p.record), pin(p, &p.child)
	getPID := func(into *int32) systemCall { return systemCall{trap: unix.SYS_GETPID, result: into} }
	waitFor := func(options uintptr) systemCall {
		wait := attempt(unix.SYS_WAITID, unix.P_PID, 0, child, options)
		wait.second = &p.pid
		return wait
	}
	// WNOWAIT leaves the exit status for the guest, which inherits the command.
	await := waitFor(unix.WEXITED | unix.WSTOPPED | unix.WNOWAIT)

	p.lead = []systemCall{
		must(wire.StageTerminal, unix.SYS_SETSID),
		must(wire.StageTerminal, unix.SYS_IOCTL, c.terminal, unix.TIOCSCTTY),
	}
	p.command = []systemCall{
		getPID(&p.record[1]),
		attempt(unix.SYS_WRITE, c.news, record, unsafe.Sizeof(p.record)),
		must(wire.StageSetup, unix.SYS_SETPGID),
		getPID(&p.pid),
		attempt(unix.SYS_IOCTL, c.terminal, unix.TIOCSPGRP, pid),
	}
	p.led = []systemCall{
		attempt(unix.SYS_DUP3, c.terminal, terminal),
		attempt(unix.SYS_DUP3, c.stops, stops),
		must(wire.StageSetup, unix.SYS_CLOSE_RANGE, stops+1, lastFD),
		await,
	}
	p.stopped = []systemCall{
		waitFor(unix.WSTOPPED | unix.WNOHANG),
		attempt(unix.SYS_WRITE, stops, record, 1),
		await,
	}
	// A leader's exit hangs up the group in front, which as in a shell must not
	// be that of what the command left running.
	p.ended = []systemCall{
		getPID(&p.pid),
		attempt(unix.SYS_IOCTL, terminal, unix.TIOCSPGRP, pid),
		attempt(unix.SYS_EXIT_GROUP),
	}
}
