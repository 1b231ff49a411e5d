package trap

import "golang.org/x/sys/unix"

func stackPointer(regs *unix.PtraceRegs) uint64 { return regs.Sp }

// setArguments sets the first three, which are all that Again's users change.
func setArguments(regs *unix.PtraceRegs, args [6]uint64) { copy(regs.Regs[:3], args[:]) }
