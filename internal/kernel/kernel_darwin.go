package kernel

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// PathOnly comes nearest to opening a name alone. It still needs the right to read.
	PathOnly = unix.O_EVTONLY | unix.O_NONBLOCK
	// SetLock and GetLock are F_OFD_SETLK and F_OFD_GETLK of XNU's sys/fcntl.h.
	SetLock, GetLock = 90, 92
	// GetModes and SetModes are the requests for a terminal's modes.
	GetModes, SetModes = unix.TIOCGETA, unix.TIOCSETA
	// Descriptors is the folder that lists this process's descriptors.
	Descriptors = "/dev/fd"
)

// OpenNoLinks opens a path in which no part may be a link. Not even PathOnly
// opens a link itself.
func OpenNoLinks(dir int, path string, flags int) (int, error) {
	for {
		// The kernel refuses the two flags together.
		if fd, err := unix.Openat(dir, path, flags&^unix.O_NOFOLLOW|unix.O_NOFOLLOW_ANY|unix.O_CLOEXEC, 0); !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

// HandlePath names an open file or folder by where it is at this moment: /dev/fd
// cannot be walked through here. If it is nowhere, the name leads to nothing.
func HandlePath(f *os.File) string {
	path, err := PathOf(f)
	if err != nil {
		return "/dev/null/gone"
	}
	return path
}

// PathOf returns where an open file is now, spelt as the disk has it.
func PathOf(f *os.File) (string, error) {
	defer runtime.KeepAlive(f)
	return PathOfDescriptor(int(f.Fd()))
}

// PathOfDescriptor is PathOf for a bare descriptor.
func PathOfDescriptor(fd int) (string, error) {
	// The address travels as a number, so the buffer must not move.
	var pin runtime.Pinner
	buffer := new([unix.PathMax]byte)
	pin.Pin(buffer)
	defer pin.Unpin()
	_, err := unix.FcntlInt(uintptr(fd), unix.F_GETPATH, int(uintptr(unsafe.Pointer(buffer))))
	return unix.ByteSliceToString(buffer[:]), os.NewSyscallError("fcntl", err)
}

// FileClock reads the clock that files get their times from.
func FileClock() time.Time { return time.Now().Round(0) }

// ChangedAt is when a file was last changed, made or renamed, which no process can set.
func ChangedAt(info fs.FileInfo) time.Time {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctimespec.Unix())
}

// Exchange swaps two names at once.
func Exchange(dir int, name string, otherDir int, other string) error {
	return unix.RenameatxNp(dir, name, otherDir, other, unix.RENAME_SWAP)
}

// SyncAll flushes every file system, and then the cache of f's disk.
func SyncAll(f *os.File) error { return errors.Join(unix.Sync(), f.Sync()) }

// Replace makes descriptor to a copy of from, which an exec closes.
func Replace(from, to int) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	defer unix.CloseOnExec(to)
	return unix.Dup2(from, to)
}

// ReadDir calls each with the name, type and inode of an open folder's entries until
// it returns false. The raw call is private here, so it goes by way of the C library.
func ReadDir(fd int, _ []byte, each func(name []byte, kind uint8, inode uint64) bool) error {
	own, err := unix.Openat(fd, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	dir := os.NewFile(uintptr(own), "folder")
	defer dir.Close()
	names, err := dir.Readdirnames(-1)
	for _, name := range names {
		var st unix.Stat_t
		switch err := unix.Fstatat(fd, name, &st, unix.AT_SYMLINK_NOFOLLOW); {
		case errors.Is(err, unix.ENOENT): // removed meanwhile
		case !each([]byte(name), uint8(st.Mode>>12), st.Ino): // DT_UNKNOWN after another error
			return nil
		}
	}
	return err
}

// Spelling returns a clean path as the disk spells it, as far as it exists: in its
// case, its form of accents, and without /System/Volumes/Data. A final link is not followed.
func Spelling(path string) string {
	var st unix.Stat_t
	if path == "/" || !filepath.IsAbs(path) {
		return path
	}
	// Opening a device or a pipe has effects, and a file with several names may give any.
	if unix.Lstat(path, &st) == nil && (st.Mode&unix.S_IFMT == unix.S_IFDIR ||
		st.Nlink == 1 && (st.Mode&unix.S_IFMT == unix.S_IFREG || st.Mode&unix.S_IFMT == unix.S_IFLNK)) {
		if fd, err := unix.Open(path, PathOnly|unix.O_SYMLINK|unix.O_CLOEXEC, 0); err == nil {
			defer unix.Close(fd)
			if spelt, err := PathOfDescriptor(fd); err == nil {
				return spelt
			}
		}
	}
	return filepath.Join(Spelling(filepath.Dir(path)), filepath.Base(path))
}
