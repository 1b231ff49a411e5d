//go:build linux

package gvisor

import (
	"debug/elf"
	"encoding/binary"
	"unsafe"

	"paddock/internal/plan"
)

// The gVisor in Debian 12 refuses statx with AT_NO_AUTOMOUNT, which that same
// Debian's ls and stat always pass. gVisor mounts nothing by itself, so the flag
// means nothing there, and a preloaded library leaves it out. The library is laid
// out here because paddock is built without a C compiler.
const statxPath = plan.RunDir + "/statx.so"

// statxCode is, for amd64:
//
//	int statx(int dir, char *path, int flags, int mask, void *out) {
//		return syscall(SYS_statx, dir, path, flags & ~AT_NO_AUTOMOUNT, mask, out);
//	}
const statxCode = "" +
	"\x4d\x89\xc1" + // mov r9, r8
	"\x41\x89\xc8" + // mov r8d, ecx
	"\x89\xd1" + // mov ecx, edx
	"\x80\xe5\xf7" + // and ch, ~0x08
	"\x48\x89\xf2" + // mov rdx, rsi
	"\x48\x89\xfe" + // mov rsi, rdi
	"\xbf\x4c\x01\x00\x00" + // mov edi, 332
	"\xff\x25\x04\x00\x00\x00" + // jmp [rip+4], which is library.Syscall
	"\xcc\xcc\xcc\xcc"

// library is a whole shared object, which is loaded as one segment.
type library struct {
	Header   elf.Header64
	Segments [3]elf.Prog64
	Dynamic  [9]elf.Dyn64
	Symbols  [3]elf.Sym64
	Hash     [6]uint32
	Names    [16]byte
	Import   elf.Rela64
	Code     [len(statxCode)]byte
	Syscall  uint64
}

func statxLibrary() []byte {
	var l library
	const size, dynamic = uint64(unsafe.Sizeof(l)), uint64(unsafe.Offsetof(l.Dynamic))
	const statx, syscall = 1, 2 // their places among the symbols
	l.Header = elfHeader(elf.ET_DYN, len(l.Segments))
	l.Segments = [...]elf.Prog64{
		{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_W | elf.PF_X), Filesz: size, Memsz: size, Align: 4096},
		{Type: uint32(elf.PT_DYNAMIC), Flags: uint32(elf.PF_R | elf.PF_W), Off: dynamic, Vaddr: dynamic, Filesz: uint64(unsafe.Sizeof(l.Dynamic))},
		// Without it the loader would make every stack executable.
		{Type: uint32(elf.PT_GNU_STACK), Flags: uint32(elf.PF_R | elf.PF_W)},
	}
	l.Segments[1].Memsz = l.Segments[1].Filesz
	entry := func(tag elf.DynTag, value uintptr) elf.Dyn64 { return elf.Dyn64{Tag: int64(tag), Val: uint64(value)} }
	l.Dynamic = [...]elf.Dyn64{
		entry(elf.DT_HASH, unsafe.Offsetof(l.Hash)),
		entry(elf.DT_SYMTAB, unsafe.Offsetof(l.Symbols)), entry(elf.DT_SYMENT, elf.Sym64Size),
		entry(elf.DT_STRTAB, unsafe.Offsetof(l.Names)), entry(elf.DT_STRSZ, unsafe.Sizeof(l.Names)),
		entry(elf.DT_RELA, unsafe.Offsetof(l.Import)), entry(elf.DT_RELASZ, unsafe.Sizeof(l.Import)), entry(elf.DT_RELAENT, unsafe.Sizeof(l.Import)),
		entry(elf.DT_NULL, 0),
	}
	copy(l.Names[:], "\x00statx\x00syscall")
	l.Symbols[statx] = elf.Sym64{Name: 1, Info: elf.ST_INFO(elf.STB_GLOBAL, elf.STT_FUNC), Shndx: 1, Value: uint64(unsafe.Offsetof(l.Code))}
	l.Symbols[syscall] = elf.Sym64{Name: 7, Info: elf.ST_INFO(elf.STB_WEAK, elf.STT_FUNC)}
	// One bucket, whose chain holds statx alone.
	l.Hash = [...]uint32{1, uint32(len(l.Symbols)), statx, 0, 0, 0}
	l.Import = elf.Rela64{Off: uint64(unsafe.Offsetof(l.Syscall)), Info: elf.R_INFO(syscall, uint32(elf.R_X86_64_GLOB_DAT))}
	copy(l.Code[:], statxCode)
	data, _ := binary.Append(nil, binary.LittleEndian, l) // it fails only for a type of no fixed size
	return data
}
