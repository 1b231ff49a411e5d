//go:build linux

package guest

import (
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"paddock/internal/wire"
)

// This file forks by hand, for two things that os/exec cannot do. One is to give
// each command its own caller's umask, limits and signal state. The other is
// Ctrl-Z: the kernel drops SIGTSTP for a process whose parent is in another
// session, so a command with a terminal needs a session leader above it, and
// starting this binary again for that would cost milliseconds and megabytes.
//
// A forked child has no Go runtime: it may not allocate, write a pointer, panic
// or grow its stack. So it only runs lists of system calls that were made before.

const (
	// childStopped is CLD_STOPPED, in the code of a siginfo.
	childStopped = 5
	// borrowMemory makes a child that goes straight to exec. Copying the memory
	// would cost more than all the rest of `paddock exec`.
	borrowMemory = unix.CLONE_VM | unix.CLONE_VFORK | uintptr(unix.SIGCHLD)
)

// systemCall is one step of a child.
type systemCall struct {
	trap uintptr
	args [4]uintptr
	// stage, unless zero, makes a failure end the child, with word of it on news.
	stage wire.Stage
	// excused is an error that does not.
	excused syscall.Errno
	// second, if set, holds the second argument; result receives the result.
	second, result *int32
}

// program is all that a child does.
type program struct {
	// command ends in an exec. The rest is for the session leader, if there is one:
	// before and after it starts the command, at each stop, and at the end.
	command, lead, led, stopped, ended []systemCall

	// news takes records: stage zero with the command's id, or a stage with an errno.
	news   uintptr
	record [2]int32
	// pid is the command's id, which it leaves in the leader's memory; child, its state.
	pid   int32
	child unix.Siginfo
	// pinner keeps whatever the calls point to in place.
	pinner runtime.Pinner
}

// clone is the system call, which returns a process id, zero or a negative errno.
// It keeps nothing on the stack, which the child may share.
func clone(flags uintptr) (result int)

// fork returns the command's process id or, with a terminal, its session
// leader's. The calling goroutine must be locked to its thread.
func (p *program) fork() (int, error) {
	// No handler of Go's may run in the child.
	all, previous := unix.Sigset_t{Val: [16]uint64{^uint64(0)}}, unix.Sigset_t{}
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &all, &previous); err != nil {
		return 0, err
	}
	var result int
	if p.lead != nil {
		result = p.forkLeader()
	} else {
		result = p.forkCommand()
	}
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &previous, nil) // as it worked above
	if result < 0 {
		return 0, syscall.Errno(-result)
	}
	return result, nil
}

// forkCommand returns only in the parent, and at once: the child may have
// overwritten anything in this frame.
//
//go:nosplit
//go:noinline
//go:norace
func (p *program) forkCommand() int {
	if result := clone(borrowMemory); result != 0 {
		return result
	}
	p.run(p.command)
	return 0
}

// forkLeader returns only in the parent. The leader exits when the command does.
//
//go:nosplit
//go:noinline
//go:norace
func (p *program) forkLeader() int {
	if result := clone(uintptr(unix.SIGCHLD)); result != 0 {
		return result
	}
	p.run(p.lead)
	if result := p.forkCommand(); result < 0 {
		p.fail(wire.StageSetup, syscall.Errno(-result))
	}
	for p.run(p.led); p.child.Code == childStopped; {
		p.child.Code = 0
		p.run(p.stopped)
	}
	p.run(p.ended)
	return 0
}

//go:nosplit
//go:norace
func (p *program) run(calls []systemCall) {
	for _, c := range calls {
		if c.second != nil {
			c.args[1] = uintptr(*c.second)
		}
		result, _, errno := syscall.RawSyscall6(c.trap, c.args[0], c.args[1], c.args[2], c.args[3], 0, ChildMark)
		if errno != 0 && c.stage != 0 && errno != c.excused {
			p.fail(c.stage, errno)
		}
		if c.result != nil {
			*c.result = int32(result)
		}
	}
}

//go:nosplit
//go:norace
func (p *program) fail(stage wire.Stage, errno syscall.Errno) {
	p.record[0], p.record[1] = int32(stage), int32(errno)
	_, _, _ = syscall.RawSyscall6(unix.SYS_WRITE, p.news, uintptr(unsafe.Pointer(&p.record)), unsafe.Sizeof(p.record), 0, 0, 0)
	_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 1, 0, 0, 0, 0, 0)
}
