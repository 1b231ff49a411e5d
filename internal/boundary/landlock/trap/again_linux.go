package trap

import (
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Stack is spare room below a stopped caller's stack pointer.
type Stack struct {
	call       *Call
	top, floor uint64
	// Err is the first failure of a Push.
	Err error
}

// Room is how many bytes can still be pushed.
func (s *Stack) Room() int { return int(s.top - s.floor) }

// Push copies data to the caller, and returns its address there.
func (s *Stack) Push(data []byte) uint64 {
	size := (len(data) + 7) &^ 7
	if size > s.Room() {
		s.Err = unix.ENAMETOOLONG
	}
	if s.Err == nil {
		s.top -= uint64(size)
		s.Err = s.call.transfer(s.top, data, true)
	}
	return s.top
}

func (c *Call) stack(pointer uint64) *Stack {
	const (
		redZone = 128
		// Go keeps a little more than this free on a goroutine's stack.
		anyStack = 576
		// The first thread's stack has room to keep clear of a signal's frame too.
		signalFrames, firstStack = 24 << 10, 32 << 10
		startOfStack             = 28
	)
	top := pointer&^7 - redZone
	if start := c.Stat(startOfStack); pointer <= start && start-pointer < 1<<20 && c.Read(top-signalFrames-firstStack, make([]byte, 1)) == nil {
		return &Stack{call: c, top: top - signalFrames, floor: top - signalFrames - firstStack}
	}
	return &Stack{call: c, top: top, floor: top - anyStack}
}

// Again has the caller make the call anew, with the arguments that change sets.
// It is for the few calls that nobody else can make for it, such as chdir. This
// guards nothing. A caller that a debugger holds goes on with its own arguments.
func (c *Call) Again(change func(stack *Stack, args *[6]uint64)) Reply {
	return c.Slowly(func() Reply {
		runtime.LockOSThread() // a tracer is a thread
		defer runtime.UnlockOSThread()
		if c.ptrace(unix.PTRACE_SEIZE, 0, nil) != 0 {
			return Continue()
		}
		const restart = 513 // ERESTARTNOINTR, which the kernel acts on once the thread has stopped
		_ = c.ptrace(unix.PTRACE_INTERRUPT, 0, nil)
		c.reply(Reply{errno: -restart})
		var regs unix.PtraceRegs
		vector := unix.Iovec{Base: &Bytes(&regs)[0], Len: uint64(unsafe.Sizeof(regs))}
		// The guest's reaper may take the news of the stop, so this asks until it has come.
		for pause := 10 * time.Microsecond; c.ptrace(unix.PTRACE_GETREGSET, unix.NT_PRSTATUS, unsafe.Pointer(&vector)) != 0; pause = min(2*pause, 10*time.Millisecond) {
			if c.ptrace(unix.PTRACE_INTERRUPT, 0, nil) != 0 {
				return Reply{sent: true} // it has died
			}
			nap := unix.NsecToTimespec(int64(pause))
			_ = unix.Nanosleep(&nap, nil)
		}
		args, stack := c.Args, c.stack(stackPointer(&regs))
		if change(stack, &args); stack.Err != nil {
			args = [6]uint64{} // the call then fails, where the old arguments would come round for ever
		}
		setArguments(&regs, args)
		_ = c.ptrace(unix.PTRACE_SETREGSET, unix.NT_PRSTATUS, unsafe.Pointer(&vector))
		_ = c.ptrace(unix.PTRACE_DETACH, 0, nil)
		return Reply{sent: true}
	})
}

func (c *Call) ptrace(request, address uintptr, data unsafe.Pointer) unix.Errno {
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, request, uintptr(c.thread), address, uintptr(data), 0, 0)
	return errno
}
