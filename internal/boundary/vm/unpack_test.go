//go:build linux

package vm

import (
	"bytes"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestLZ4(t *testing.T) {
	// "ab", a run of 15+255+2+4 from two back, and "c"; then a block of 15+1 literals.
	const blocks = "\x09\x00\x00\x00" + "\x2fab\x02\x00\xff\x02" + "\x10c" + "\x12\x00\x00\x00" + "\xf0\x010123456789abcdef"
	got, err := unpack([]byte(lz4Magic + blocks))
	if want := strings.Repeat("ab", 139) + "c0123456789abcdef"; err != nil || string(got) != want {
		t.Errorf("got %q, %v", got, err)
	}
	for _, damaged := range []string{blocks[:len(blocks)-1], "\x06\x00\x00\x00\x10a\x02\x00\x10c", "\x06\x00\x00\x00\x10a\x00\x00\x10c"} {
		if got, err := unpack([]byte(lz4Magic + damaged)); err == nil {
			t.Errorf("%q gave %q", damaged, got)
		}
	}
}

func TestAnImageThatCannotBeUnpackedIsBootedAsItIs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		block := rapid.SliceOfN(rapid.Byte(), 0, 200).Draw(t, "block")
		image := bytes.Join([][]byte{make([]byte, 1024), []byte(lz4Magic), {byte(len(block)), 0, 0, 0}, block, make([]byte, 4)}, nil)
		image[0x1f1], image[0x24c] = 1, byte(len(image)-1024)
		copy(image[0x202:], "HdrS")
		if directKernel(image[:rapid.IntRange(0, len(image)).Draw(t, "length")]) != nil || directKernel(image) != nil {
			t.Error("noise was taken for a kernel")
		}
	})
}
