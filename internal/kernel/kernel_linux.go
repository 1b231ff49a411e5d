package kernel

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// PathOnly opens a name without opening its content.
	PathOnly = unix.O_PATH
	// SetLock and GetLock are fcntl's commands for locks that belong to the open file.
	SetLock, GetLock = unix.F_OFD_SETLK, unix.F_OFD_GETLK
	// GetModes and SetModes are the requests for a terminal's modes.
	GetModes, SetModes = unix.TCGETS, unix.TCSETS
	// Descriptors is the folder that lists this process's descriptors.
	Descriptors = "/proc/self/fd"
)

// OpenNoLinks opens a path in which no part may be a link.
func OpenNoLinks(dir int, path string, flags int) (int, error) {
	how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Resolve: unix.RESOLVE_NO_SYMLINKS} //nolint:gosec // flags are not negative
	for {
		if fd, err := unix.Openat2(dir, path, &how); !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

// HandlePath names an open file or folder whatever becomes of its path.
func HandlePath(f *os.File) string { return Descriptors + "/" + strconv.Itoa(int(f.Fd())) }

// PathOf returns where an open file is now.
func PathOf(f *os.File) (string, error) { return os.Readlink(HandlePath(f)) }

// FileClock reads the clock that files get their times from, which lags.
func FileClock() time.Time {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // every kernel has it
	return time.Unix(now.Unix())
}

// ChangedAt is when a file was last changed, made or renamed, which no process can set.
func ChangedAt(info fs.FileInfo) time.Time {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix())
}

// Exchange swaps two names at once.
func Exchange(dir int, name string, otherDir int, other string) error {
	return unix.Renameat2(dir, name, otherDir, other, unix.RENAME_EXCHANGE)
}

// SyncAll flushes the file system that f is on.
func SyncAll(f *os.File) error { return unix.Syncfs(int(f.Fd())) }

// Replace makes descriptor to a copy of from, which an exec closes.
func Replace(from, to int) error { return unix.Dup3(from, to, unix.O_CLOEXEC) }

// ReadDir calls each with the name, type and inode of an open folder's entries until
// it returns false. The name is only good during the call. Unlike os.ReadDir it
// allocates nothing for an entry, which is most of the cost of a large walk.
func ReadDir(fd int, buffer []byte, each func(name []byte, kind uint8, inode uint64) bool) error {
	for {
		size, err := unix.Getdents(fd, buffer)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if size <= 0 {
			return err
		}
		// A record is the inode, an offset, its own length, the type and the name.
		for rest := buffer[:size]; len(rest) > 0; {
			record := rest[:binary.NativeEndian.Uint16(rest[16:])]
			rest = rest[len(record):]
			name, kind := record[19:19+bytes.IndexByte(record[19:], 0)], record[18]
			if string(name) == "." || string(name) == ".." {
				continue
			}
			var st unix.Stat_t
			if kind == unix.DT_UNKNOWN && unix.Fstatat(fd, string(name), &st, unix.AT_SYMLINK_NOFOLLOW) == nil {
				kind = uint8(st.Mode >> 12 & 0xf)
			}
			if !each(name, kind, binary.NativeEndian.Uint64(record)) {
				return nil
			}
		}
	}
}

// Spelling returns a path as the disk spells it, which here is as it is given.
func Spelling(path string) string { return path }
