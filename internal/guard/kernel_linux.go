package guard

import (
	"errors"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/kernel"
	"paddock/internal/kernel/cpus"
)

// What an event says.
const (
	onCreate     = unix.IN_CREATE
	onMoveIn     = unix.IN_MOVED_TO
	onMoveOut    = unix.IN_MOVED_FROM
	onDelete     = unix.IN_DELETE
	onModify     = unix.IN_MODIFY
	onCloseWrite = unix.IN_CLOSE_WRITE
	onOverflow   = unix.IN_Q_OVERFLOW
	onUnwatch    = unix.IN_IGNORED
	ofFolder     = unix.IN_ISDIR

	eventSize = unix.SizeofInotifyEvent
)

func openEvents() (int, error) { return unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK) }

func askForEvents(fd int, dir string, mask uint32) (int, error) {
	return unix.InotifyAddWatch(fd, dir, mask|unix.IN_ONLYDIR|unix.IN_DONT_FOLLOW|unix.IN_MASK_ADD)
}

func hasEvents(fd int) bool {
	queued, err := unix.IoctlGetInt(fd, unix.TIOCINQ)
	return queued > 0 || err != nil
}

// hasWriter goes by a read lease, which is refused while the file is open for writing anywhere.
func hasWriter(fd int) bool {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK)
	}
	return errors.Is(err, unix.EAGAIN)
}

// lookAt takes an empty path for dir itself.
func lookAt(dir int, path string) (state, error) {
	const want = unix.STATX_TYPE | unix.STATX_MODE | unix.STATX_INO | unix.STATX_NLINK | unix.STATX_CTIME | unix.STATX_BTIME
	var st unix.Statx_t
	if err := unix.Statx(dir, path, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT|unix.AT_EMPTY_PATH, want, &st); err != nil {
		return state{}, err
	}
	nanos := func(t unix.StatxTimestamp) int64 { return t.Sec*int64(time.Second) + int64(t.Nsec) }
	s := state{identity: identity{Inode: st.Ino}, changed: nanos(st.Ctime), mode: uint32(st.Mode), links: st.Nlink}
	if st.Mask&unix.STATX_BTIME != 0 {
		s.Born = nanos(st.Btime)
	}
	return s, nil
}

func sameMount(dir *os.File, other string) bool {
	var a, b unix.Statx_t
	return unix.Statx(int(dir.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &a) == nil &&
		unix.Statx(unix.AT_FDCWD, other, 0, unix.STATX_MNT_ID, &b) == nil && a.Mnt_id == b.Mnt_id && a.Dev_minor == b.Dev_minor
}

// keepsTimes reports whether a folder's file system is known to move a folder's
// change time with each change to its entries.
func keepsTimes(dir string) bool {
	const zfs = 0x2fc12fc1
	var fs unix.Statfs_t
	if unix.Statfs(dir, &fs) != nil {
		return false
	}
	switch fs.Type {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.TMPFS_MAGIC, zfs:
		return true
	}
	return false
}

// elsewhere returns work, to be done on another processor than the caller's.
func elsewhere(work func()) func() {
	busy := cpus.Current()
	return func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		if back := cpus.Leave(busy); back != (cpus.Set{}) {
			defer back.Give(0) //nolint:errcheck // it has just had them
		}
		work()
	}
}

// neededToOpen is what a folder's mode must have for kernel.PathOnly.
const neededToOpen = 0

// changeMode follows no link. Its error is that of reaching the folder.
func changeMode(dir string, next func(uint32) uint32) (was uint32, changed bool, err error) {
	f, err := open(dir, kernel.PathOnly|unix.O_DIRECTORY)
	if err != nil {
		return 0, false, err
	}
	defer f.Close()
	s, _ := lookAt(int(f.Fd()), "")
	was = s.mode & 0o7777
	return was, s.exists() && next(was) != was && unix.Chmod(handlePath(f), next(was)) == nil, nil
}
