//go:build linux

package vm

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
)

const (
	// modulesDir holds the guest's modules, named so that they sort in the order to load them.
	modulesDir = "modules"
	// staleAfter spares an archive that another start has only just made.
	staleAfter = time.Hour
)

// cachedInitramfs returns the archive for this kernel and this paddock. Its name
// covers both, so it needs no version: another paddock never reads it.
func cachedInitramfs(cache string, k kernel, self string) (string, error) {
	var identity string
	for _, file := range []string{k.image, self} {
		var stat unix.Stat_t
		if err := unix.Stat(file, &stat); err != nil {
			return "", fmt.Errorf("%s: %w", file, err)
		}
		identity += fmt.Sprintln(file, stat.Ino, stat.Size, stat.Ctim)
	}
	dir := filepath.Join(cache, "vm")
	file := filepath.Join(dir, fsutil.Key(identity)+".cpio")
	if isWhole(file) {
		return file, nil
	}
	modules, err := k.loadOrder()
	if err != nil {
		return "", fault.Wrap(err, "the kernel "+k.image+" cannot serve a virtual machine", kernelRemedy())
	}
	program, err := os.ReadFile(self)
	if err != nil {
		return "", err
	}
	removeStale(dir)
	if err = os.MkdirAll(dir, 0o700); err == nil {
		err = fsutil.WriteAtomic(file, initramfs(program, modules), 0o600)
	}
	if err != nil {
		return "", fault.Wrap(err, "cannot keep the virtual machine's initramfs", "make room in "+dir+", or set XDG_CACHE_HOME")
	}
	return file, nil
}

// isWhole reports whether an archive exists and has its end.
func isWhole(file string) bool {
	f, err := os.Open(file)
	if err != nil {
		return false
	}
	defer f.Close()
	var want archive
	want.end()
	info, err := f.Stat()
	if err != nil {
		return false
	}
	got := make([]byte, want.Len())
	_, err = f.ReadAt(got, info.Size()-int64(len(got)))
	return err == nil && bytes.Equal(got, want.Bytes())
}

func removeStale(dir string) {
	entries, _ := os.ReadDir(dir) // it may not exist yet
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > staleAfter {
			_ = os.Remove(filepath.Join(dir, entry.Name())) // the next build tries again
		}
	}
}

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
