//go:build linux

package guest

import (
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
// A forked child has no Go runtime. All that it runs is nosplit, and may not
// allocate, write a pointer, panic, or call anything but raw system calls.

const (
	signalCount = 64
	sigsetSize  = signalCount / 8
	// childStopped is CLD_STOPPED, in the code of a siginfo.
	childStopped = 5
	// borrowMemory makes a child that goes straight to exec. Copying the memory
	// would cost more than all the rest of `paddock exec`.
	borrowMemory = unix.CLONE_VM | unix.CLONE_VFORK | uintptr(unix.SIGCHLD)
)

// childSetup is everything that the child needs, made ready before the fork.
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
	// news takes records of two int32; stops takes a byte at each stop.
	news, stops uintptr

	// Space for the arguments of system calls, as nosplit stacks are tiny.
	record [2]int32
	action struct{ handler, flags, restorer, mask uint64 }
	info   unix.Siginfo
}

// clone is the system call, which returns a process id, zero or a negative errno.
// It keeps nothing on the stack, which the child may share.
func clone(flags uintptr) (result int)

// fork returns the command's process id or, with a terminal, its session
// leader's. The calling goroutine must be locked to its thread.
func (c *childSetup) fork() (int, error) {
	// No handler of Go's may run in the child.
	all, previous := unix.Sigset_t{Val: [16]uint64{^uint64(0)}}, unix.Sigset_t{}
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &all, &previous); err != nil {
		return 0, err
	}
	flags := uintptr(unix.SIGCHLD)
	if !c.hasTerminal {
		flags = borrowMemory
	}
	result := c.split(flags)
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &previous, nil) // as it worked above
	if result < 0 {
		return 0, syscall.Errno(-result)
	}
	return result, nil
}

// split returns only in the parent, and at once: the child may have overwritten
// anything in this frame.
//
//go:nosplit
//go:noinline
//go:norace
func (c *childSetup) split(flags uintptr) int {
	if result := clone(flags); result != 0 {
		return result
	}
	if c.hasTerminal {
		c.leadSession()
	} else {
		c.exec()
	}
	return 0
}

// splitAgain is split for the session leader.
//
//go:nosplit
//go:noinline
//go:norace
func (c *childSetup) splitAgain() int {
	if result := clone(borrowMemory); result != 0 {
		return result
	}
	c.tell(0, call(unix.SYS_GETPID, 0, 0, 0))
	c.exec()
	return 0
}

// leadSession takes the terminal, starts the command, and exits when that does.
//
//go:nosplit
//go:norace
func (c *childSetup) leadSession() {
	c.must(wire.StageTerminal, unix.SYS_SETSID, 0, 0, 0)
	c.must(wire.StageTerminal, unix.SYS_IOCTL, c.terminal, unix.TIOCSCTTY, 0)
	result := c.splitAgain()
	if result < 0 {
		c.fail(wire.StageSetup, syscall.Errno(-result))
	}
	pid := uintptr(result)
	// The leader never execs, so it must drop the guest's descriptors itself.
	const terminal, stops = 0, 1
	call(unix.SYS_DUP3, c.terminal, terminal, 0)
	call(unix.SYS_DUP3, c.stops, stops, 0)
	c.must(wire.StageSetup, unix.SYS_CLOSE_RANGE, stops+1, ^uintptr(0), 0)
	for {
		// WNOWAIT leaves the exit status for the guest, which inherits the command.
		_, _, errno := syscall.RawSyscall6(unix.SYS_WAITID, unix.P_PID, pid,
			uintptr(unsafe.Pointer(&c.info)), unix.WEXITED|unix.WSTOPPED|unix.WNOWAIT, 0, 0)
		if errno != 0 || c.info.Code != childStopped {
			break
		}
		_, _, _ = syscall.RawSyscall6(unix.SYS_WAITID, unix.P_PID, pid, uintptr(unsafe.Pointer(&c.info)), unix.WSTOPPED|unix.WNOHANG, 0, 0)
		_, _, _ = syscall.RawSyscall6(unix.SYS_WRITE, stops, uintptr(unsafe.Pointer(&c.record)), 1, 0, 0, 0)
	}
	// A leader's exit hangs up the group in front, which as in a shell must not
	// be that of what the command left running.
	c.comeToFront(terminal)
	call(unix.SYS_EXIT_GROUP, 0, 0, 0)
}

// exec becomes the command, or tells why not and exits.
//
//go:nosplit
//go:norace
func (c *childSetup) exec() {
	if c.ownSession && !c.hasTerminal {
		c.must(wire.StageSetup, unix.SYS_SETSID, 0, 0, 0)
	} else {
		c.must(wire.StageSetup, unix.SYS_SETPGID, 0, 0, 0)
	}
	if c.hasTerminal {
		c.comeToFront(c.terminal)
	}
	// Go keeps 0 to 2 open, so none of stdio is among them.
	for i := range len(c.stdio) {
		c.must(wire.StageSetup, unix.SYS_DUP3, c.stdio[i], uintptr(i), 0)
	}
	c.must(wire.StageSetup, unix.SYS_CLOSE_RANGE, uintptr(len(c.stdio)), ^uintptr(0), unix.CLOSE_RANGE_CLOEXEC)
	if _, _, errno := syscall.RawSyscall6(unix.SYS_CHDIR, uintptr(unsafe.Pointer(c.dir)), 0, 0, 0, 0, 0); errno != 0 {
		c.fail(wire.StageFolder, errno)
	}
	c.inherit()
	env := unsafe.SliceData(c.env)
	_, _, errno := syscall.RawSyscall6(unix.SYS_EXECVE, uintptr(unsafe.Pointer(c.path)),
		uintptr(unsafe.Pointer(unsafe.SliceData(c.argv))), uintptr(unsafe.Pointer(env)), 0, 0, 0)
	if errno == unix.ENOEXEC && len(c.script) > 0 {
		_, _, errno = syscall.RawSyscall6(unix.SYS_EXECVE, uintptr(unsafe.Pointer(c.script[0])),
			uintptr(unsafe.Pointer(&c.script[0])), uintptr(unsafe.Pointer(env)), 0, 0, 0)
	}
	c.fail(wire.StageExec, errno)
}

//go:nosplit
//go:norace
func (c *childSetup) inherit() {
	call(unix.SYS_UMASK, uintptr(c.inherited.Umask), 0, 0)
	for resource := range c.inherited.Limits {
		_, _, _ = syscall.RawSyscall6(unix.SYS_PRLIMIT64, 0, uintptr(resource), uintptr(unsafe.Pointer(&c.inherited.Limits[resource])), 0, 0, 0)
	}
	for bit := range uintptr(signalCount) {
		c.action.handler = c.inherited.Ignored >> bit & 1 // SIG_DFL is 0 and SIG_IGN is 1
		_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGACTION, bit+1, uintptr(unsafe.Pointer(&c.action)), 0, sigsetSize, 0, 0)
	}
	_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&c.inherited.Blocked)), 0, sigsetSize, 0, 0)
}

// comeToFront gives the terminal to the group that this process leads.
//
//go:nosplit
//go:norace
func (c *childSetup) comeToFront(terminal uintptr) {
	c.record[0] = int32(call(unix.SYS_GETPID, 0, 0, 0))
	_, _, _ = syscall.RawSyscall6(unix.SYS_IOCTL, terminal, unix.TIOCSPGRP, uintptr(unsafe.Pointer(&c.record)), 0, 0, 0)
}

// must makes a system call that takes no pointer, and exits if it fails.
//
//go:nosplit
//go:norace
func (c *childSetup) must(stage wire.Stage, trap, a, b, d uintptr) uintptr {
	result, _, errno := syscall.RawSyscall6(trap, a, b, d, 0, 0, 0)
	if errno != 0 {
		c.fail(stage, errno)
	}
	return result
}

//go:nosplit
//go:norace
func (c *childSetup) fail(stage wire.Stage, errno syscall.Errno) {
	c.tell(stage, uintptr(errno))
	call(unix.SYS_EXIT_GROUP, 1, 0, 0)
}

//go:nosplit
//go:norace
func (c *childSetup) tell(stage wire.Stage, value uintptr) {
	c.record[0], c.record[1] = int32(stage), int32(value)
	_, _, _ = syscall.RawSyscall6(unix.SYS_WRITE, c.news, uintptr(unsafe.Pointer(&c.record)), unsafe.Sizeof(c.record), 0, 0, 0)
}

// call makes a system call that takes no pointer and cannot usefully fail.
//
//go:nosplit
//go:norace
func call(trap, a, b, c uintptr) uintptr {
	result, _, _ := syscall.RawSyscall6(trap, a, b, c, 0, 0, 0)
	return result
}
