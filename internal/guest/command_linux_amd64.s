#include "textflag.h"

// func clone(flags uintptr) (result int)
TEXT ·clone(SB), NOSPLIT|NOFRAME, $0-16
	MOVQ flags+0(FP), DI
	XORL SI, SI // no new stack
	MOVL $56, AX

	// A child that shares this stack overwrites the return address.
	POPQ R12
	SYSCALL
	PUSHQ R12
	MOVQ AX, result+8(FP)
	RET
