//go:build linux

package vm

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
	"os/exec"
)

// unpackers are the programs that undo a compression, by how its data begins.
func unpackers() map[string]string {
	return map[string]string{"\xfd7zXZ": "xz", "\x28\xb5\x2f\xfd": "zstd", "\x1f\x8b": "gzip"}
}

const lz4Magic = "\x02\x21\x4c\x18"

// unpack returns data without its compression, if it has one.
func unpack(data []byte) ([]byte, error) {
	if blocks, ok := bytes.CutPrefix(data, []byte(lz4Magic)); ok {
		return unpackLZ4(blocks)
	}
	for magic, program := range unpackers() {
		if bytes.HasPrefix(data, []byte(magic)) {
			cmd := exec.Command("/usr/bin/"+program, "-dc")
			cmd.Stdin = bytes.NewReader(data)
			return cmd.Output()
		}
	}
	return data, nil
}

// directKernel returns the program in an x86 kernel's image, if QEMU can start it
// without the image's own unpacker, which takes a fifth of an emulated boot.
func directKernel(image []byte) []byte {
	// These are from the kernel's Documentation/arch/x86/boot.rst.
	const setupSectors, signature, payloadOffset, payloadLength, sector = 0x1f1, 0x202, 0x248, 0x24c, 512
	if len(image) < payloadLength+4 || !bytes.HasPrefix(image[signature:], []byte("HdrS")) {
		return nil
	}
	from := (int(image[setupSectors])+1)*sector + int(binary.LittleEndian.Uint32(image[payloadOffset:]))
	to := from + int(binary.LittleEndian.Uint32(image[payloadLength:]))
	if to > len(image) || to-from < 4 {
		return nil
	}
	if image[from] != 0x1f {
		to -= 4 // the unpacked size, which only gzip counts as its own
	}
	if program, err := unpack(image[from:to]); err == nil && hasPVHEntry(bytes.NewReader(program)) {
		return program
	}
	return nil
}

func hasPVHEntry(program io.ReaderAt) bool {
	object, err := elf.NewFile(program)
	if err != nil || object.Section(".notes") == nil {
		return false
	}
	notes, _ := object.Section(".notes").Data()
	// A note's type, XEN_ELFNOTE_PHYS32_ENTRY, stands directly before its owner's name.
	return bytes.Contains(notes, []byte("\x12\x00\x00\x00Xen\x00"))
}

var errLZ4 = errors.New("the LZ4 data is damaged")

// unpackLZ4 reads the blocks of LZ4's legacy format. Debian's cloud kernels use
// it, and a system need not have a program for it.
func unpackLZ4(data []byte) (out []byte, err error) {
	out = make([]byte, 0, 4*len(data))
	for len(data) > 0 && err == nil {
		if len(data) < 4 || int(binary.LittleEndian.Uint32(data)) > len(data)-4 {
			return nil, errLZ4
		}
		end := 4 + int(binary.LittleEndian.Uint32(data))
		out, err = appendLZ4Block(out, data[4:end])
		data = data[end:]
	}
	return out, err
}

// appendLZ4Block reads sequences: some literal bytes, then a run to repeat.
func appendLZ4Block(out, block []byte) ([]byte, error) {
	length := func(nibble byte) int {
		n := int(nibble)
		for more := nibble == 15; more && len(block) > 0; block = block[1:] {
			n, more = n+int(block[0]), block[0] == 255
		}
		return n
	}
	for len(block) > 0 {
		token := block[0]
		block = block[1:]
		literals := length(token >> 4)
		if literals == len(block) {
			return append(out, block...), nil
		}
		if literals+2 > len(block) {
			break
		}
		out = append(out, block[:literals]...)
		from := len(out) - int(binary.LittleEndian.Uint16(block[literals:]))
		if block = block[literals+2:]; from < 0 || from == len(out) {
			break
		}
		// The run may overlap what it adds.
		for left := length(token&15) + 4; left > 0; {
			n := min(left, len(out)-from)
			out, left = append(out, out[from:from+n]...), left-n
		}
	}
	return nil, errLZ4
}
