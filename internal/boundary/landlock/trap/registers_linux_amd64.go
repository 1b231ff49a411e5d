package trap

import "golang.org/x/sys/unix"

func stackPointer(regs *unix.PtraceRegs) uint64 { return regs.Rsp }

// setArguments sets the first three, which are all that Again's users change.
func setArguments(regs *unix.PtraceRegs, args [6]uint64) {
	regs.Rdi, regs.Rsi, regs.Rdx = args[0], args[1], args[2]
}
