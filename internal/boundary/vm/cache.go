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

// staleAfter spares a file that another start has only just made.
const staleAfter = time.Hour

// bootFiles returns the kernel to boot, and an initramfs with init and modules.
func (p parts) bootFiles(init string, modules []string) (image, archive string, err error) {
	archive, err = p.cached(".cpio", []string{p.kernel.image, init}, hasItsEnd, func() ([]byte, error) {
		loaded, err := p.kernel.loadOrder(modules)
		if err != nil {
			return nil, fault.Wrap(err, "the kernel "+p.kernel.image+" cannot serve a virtual machine", kernelRemedy())
		}
		program, err := os.ReadFile(init)
		removeStale(p.cacheDir())
		return initramfs(program, loaded), err
	})
	// With KVM the image unpacks itself in no time, and puts the kernel at a random address.
	if err != nil || p.emulated == "" {
		return p.kernel.image, archive, err
	}
	// An empty file records that this kernel cannot be started directly.
	direct := false
	image, err = p.cached(".elf", []string{p.kernel.image}, func(f *os.File, size int64) bool {
		direct = hasPVHEntry(f)
		return direct || size == 0
	}, func() ([]byte, error) {
		packed, err := os.ReadFile(p.kernel.image)
		program := directKernel(packed)
		direct = program != nil
		return program, err
	})
	if !direct {
		image = p.kernel.image
	}
	return image, archive, err
}

func (p parts) cacheDir() string { return filepath.Join(p.Env.CacheDir(), "vm") }

// cached returns the file that build makes of sources. Its name covers them, and
// its content is in a format of the kernel's, so it needs no version.
func (p parts) cached(suffix string, sources []string, sound func(*os.File, int64) bool, build func() ([]byte, error)) (string, error) {
	var identity string
	for _, file := range sources {
		var stat unix.Stat_t
		if err := unix.Stat(file, &stat); err != nil {
			return "", fmt.Errorf("%s: %w", file, err)
		}
		identity += fmt.Sprintln(file, stat.Ino, stat.Size, stat.Ctim)
	}
	file := filepath.Join(p.cacheDir(), fsutil.Key(identity)+suffix)
	if f, err := os.Open(file); err == nil {
		defer f.Close()
		if info, err := f.Stat(); err == nil && sound(f, info.Size()) {
			return file, nil
		}
	}
	data, err := build()
	if err != nil {
		return "", err
	}
	if err := fsutil.WriteAtomic(file, data, 0o600); err != nil {
		return "", fault.Wrap(err, "cannot keep the files that the virtual machine boots from", "make room in "+p.cacheDir()+", or set XDG_CACHE_HOME")
	}
	return file, nil
}

func hasItsEnd(f *os.File, size int64) bool {
	var want archive
	want.end()
	got := make([]byte, want.Len())
	_, err := f.ReadAt(got, size-int64(len(got)))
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
