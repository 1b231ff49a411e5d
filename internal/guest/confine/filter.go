//go:build linux

package confine

import (
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Offsets in struct seccomp_data. Both architectures are little-endian, so an
// argument's low half comes first.
const (
	offsetCall      = 0
	offsetArch      = 4
	offsetArguments = 16
)

// x32Bit marks the calls of amd64's second numbering, which no rule would match.
const x32Bit = 0x40000000

var auditArch = map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}

func load(offset uint32) bpf.Instruction { return bpf.LoadAbsolute{Off: offset, Size: 4} }

func refuse(errno unix.Errno) bpf.Instruction {
	return bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(errno)}
}

// compile turns rules into a filter that allows all that they do not refuse.
func compile(rules []rule, arch uint32) []bpf.Instruction {
	program := []bpf.Instruction{
		// Another architecture's calls have other numbers.
		load(offsetArch),
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: arch, SkipTrue: 1},
		bpf.RetConstant{Val: unix.SECCOMP_RET_KILL_PROCESS},
		load(offsetCall),
		bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: x32Bit, SkipFalse: 1},
		refuse(unix.ENOSYS),
	}
	for _, r := range rules {
		body := r.body()
		program = append(program, matchAny(r.calls, len(body))...)
		program = append(program, body...)
	}
	return append(program, bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW})
}

// matchAny goes on to the next instruction if the accumulator is one of values,
// and otherwise skips so many.
func matchAny(values []uint32, skip int) []bpf.Instruction {
	var program []bpf.Instruction
	for i, value := range values {
		jump := bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipTrue: uint8(len(values) - 1 - i)}
		if i == len(values)-1 {
			jump.SkipFalse = uint8(skip)
		}
		program = append(program, jump)
	}
	return program
}

// body judges a call that the rule names. It refuses, or ends with the call's
// number loaded again for the next rule.
func (r rule) body() []bpf.Instruction {
	if r.when == nil {
		return []bpf.Instruction{refuse(r.errno)}
	}
	program := []bpf.Instruction{load(offsetArguments + 8*r.when.argument)}
	switch {
	case r.when.oneOf != nil:
		program = append(program, matchAny(r.when.oneOf, 1)...)
	case r.when.noneOf != nil:
		program = append(append(program, matchAny(r.when.noneOf, 1)...), bpf.Jump{Skip: 1})
	default:
		program = append(program, bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: r.when.hasBit, SkipFalse: 1})
	}
	return append(program, refuse(r.errno), load(offsetCall))
}

func installFilter(rules []rule) error {
	arch, ok := auditArch[runtime.GOARCH]
	if !ok {
		return fmt.Errorf("there is no filter for %s", runtime.GOARCH)
	}
	raw, err := bpf.Assemble(compile(rules, arch))
	if err != nil {
		return err
	}
	filter := make([]unix.SockFilter, len(raw))
	for i, in := range raw {
		filter[i] = unix.SockFilter{Code: in.Op, Jt: in.Jt, Jf: in.Jf, K: in.K}
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	// Without SPEC_ALLOW, kernels before 5.16 slow all that is filtered by turning
	// speculation off.
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return errno
	}
	return nil
}
