//go:build linux

package gvisor

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"paddock/internal/boundary/engine"
	"paddock/internal/plan"
)

const becomePath = plan.RunDir + "/become"

// become returns the command that starts the guest as uid and gid, and the steps
// that it needs. Without root, runsc can only show the user as uid 0, which agents
// refuse to run as. A user namespace, of gVisor's, gives the user and their files
// their ids back. Go cannot enter one, which takes a single thread.
func become(uid, gid int) ([]string, []plan.Step) {
	if runtime.GOARCH != "amd64" {
		return []string{unshare, "--map-user=" + strconv.Itoa(uid), "--map-group=" + strconv.Itoa(gid), guestPath}, nil
	}
	return []string{becomePath, guestPath},
		[]plan.Step{{Op: plan.File, Target: engine.Root + becomePath, Data: becomeProgram(uid, gid), Mode: 0o555}}
}

// becomeProgram does for amd64 what that unshare does, in a root that has none, and
// without loading a library. It checks nothing: the guest sees who it has become.
func becomeProgram(uid, gid int) []byte {
	var head struct {
		Header  elf.Header64
		Segment elf.Prog64
	}
	const base, headSize = 0x400000, int(unsafe.Sizeof(head))
	var texts, code []byte
	text := func(s string) int {
		texts = append(append(texts, s...), 0)
		return base + headSize + len(texts) - len(s) - 1
	}
	call := func(words ...int) {
		for i, word := range words {
			// mov to eax, edi, esi and edx
			code = binary.LittleEndian.AppendUint32(append(code, "\xb8\xbf\xbe\xba"[i]), uint32(word))
		}
		code = append(code, "\x0f\x05"...) // syscall
	}
	write := func(file, content string) {
		const next = 3 // the first descriptor that is free
		call(sysOpen, text(file), unix.O_WRONLY)
		call(sysWrite, next, text(content), len(content))
		call(sysClose, next)
	}
	call(sysUnshare, unix.CLONE_NEWUSER)
	write("/proc/self/uid_map", fmt.Sprintf("%d 0 1", uid))
	write("/proc/self/setgroups", "deny")
	write("/proc/self/gid_map", fmt.Sprintf("%d 0 1", gid))
	// The stack holds the count of arguments, the two of them, a zero and the environment.
	code = append(code, "\x48\x8d\x74\x24\x10"+"\x48\x8d\x54\x24\x20"...) // lea rsi, [rsp+16]; lea rdx, [rsp+32]
	call(sysExecve, text(guestPath))
	call(sysExit, 127)

	size := uint64(headSize + len(texts) + len(code))
	head.Header = elfHeader(elf.ET_EXEC, 1)
	head.Header.Entry = uint64(base + headSize + len(texts))
	head.Segment = elf.Prog64{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_X), Vaddr: base, Filesz: size, Memsz: size, Align: 4096}
	data, _ := binary.Append(nil, binary.LittleEndian, head) // it fails only for a type of no fixed size
	return slices.Concat(data, texts, code)
}

// These are amd64's, whatever this is compiled for.
const sysWrite, sysOpen, sysClose, sysExecve, sysExit, sysUnshare = 1, 2, 3, 59, 60, 272

// elfHeader is that of a file for amd64 whose segments are listed directly after it.
func elfHeader(kind elf.Type, segments int) elf.Header64 {
	const size = unsafe.Sizeof(elf.Header64{})
	header := elf.Header64{
		Type: uint16(kind), Machine: uint16(elf.EM_X86_64), Version: uint32(elf.EV_CURRENT),
		Ehsize: uint16(size), Phoff: uint64(size), Phentsize: uint16(unsafe.Sizeof(elf.Prog64{})), Phnum: uint16(segments),
	}
	copy(header.Ident[:], append([]byte(elf.ELFMAG), byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)))
	return header
}
