#include "textflag.h"

// func clone(flags uintptr) (result int)
TEXT ·clone(SB), NOSPLIT|NOFRAME, $0-16
	MOVD flags+0(FP), R0
	MOVD ZR, R1 // no new stack
	MOVD $220, R8
	SVC
	MOVD R0, result+8(FP)
	RET
