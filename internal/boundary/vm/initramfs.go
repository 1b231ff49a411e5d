//go:build linux

package vm

import (
	"bytes"
	"fmt"

	"golang.org/x/sys/unix"
)

// modulesDir holds the guest's modules, named so that they sort in the order to load them.
const modulesDir = "modules"

// initramfs is not compressed: unpacking would take longer than copying.
func initramfs(program []byte, modules []module) []byte {
	var a archive
	a.add(GuestName, unix.S_IFREG|0o555, program)
	a.add(modulesDir, unix.S_IFDIR|0o500, nil)
	for i, m := range modules {
		a.add(fmt.Sprintf("%s/%03d-%s", modulesDir, i, m.name), unix.S_IFREG|0o400, m.data)
	}
	a.end()
	return a.Bytes()
}

// archive is in cpio's "newc" format, with everything owned by root.
type archive struct{ bytes.Buffer }

func (a *archive) add(name string, mode int, data []byte) {
	a.WriteString("070701")
	// Inode, mode, uid, gid, links, time, size, two devices, the name's size, checksum.
	for _, field := range []int{0, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0} {
		fmt.Fprintf(a, "%08x", field)
	}
	for _, part := range [][]byte{[]byte(name + "\x00"), data} {
		a.Write(part)
		a.Write(make([]byte, -a.Len()&3))
	}
}

func (a *archive) end() { a.add("TRAILER!!!", 0, nil) }
