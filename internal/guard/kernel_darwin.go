package guard

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"paddock/internal/kernel"
)

// What an event would say.
const (
	onCreate = 1 << iota
	onMoveIn
	onMoveOut
	onDelete
	onModify
	onCloseWrite
	onOverflow
	onUnwatch
	ofFolder

	eventSize = 16
)

// openEvents gives no descriptor, so the guard looks at every folder at intervals.
// kqueue names no entry and takes a descriptor for each file, and FSEvents needs cgo.
func openEvents() (int, error) { return -1, nil }

func askForEvents(int, string, uint32) (int, error) { return 0, unix.ENOTSUP }

func hasEvents(int) bool { return true }

// hasWriter cannot rule one out: leases need an entitlement here.
func hasWriter(int) bool { return true }

// lookAt takes an empty path for dir itself.
func lookAt(dir int, path string) (state, error) {
	var st unix.Stat_t
	var err error
	if path == "" {
		err = unix.Fstat(dir, &st)
	} else {
		err = unix.Fstatat(dir, path, &st, unix.AT_SYMLINK_NOFOLLOW)
	}
	if err != nil {
		return state{}, err
	}
	return state{identity: identity{Inode: st.Ino, Born: st.Btim.Nano()}, changed: st.Ctim.Nano(), mode: uint32(st.Mode), links: uint32(st.Nlink)}, nil
}

func sameMount(dir *os.File, other string) bool {
	var a, b unix.Stat_t
	return unix.Fstat(int(dir.Fd()), &a) == nil && unix.Stat(other, &b) == nil && a.Dev == b.Dev
}

// keepsTimes vouches for no file system here.
func keepsTimes(string) bool { return false }

func elsewhere(work func()) func() { return work }

// neededToOpen is what a folder's mode must have for kernel.PathOnly.
const neededToOpen = unix.S_IRUSR

// changeMode follows no link. Its error is that of reaching the folder. It goes by
// way of the parent, since a folder without permissions cannot be opened here.
func changeMode(dir string, next func(uint32) uint32) (was uint32, changed bool, err error) {
	parent, err := open(filepath.Dir(dir), kernel.PathOnly|unix.O_DIRECTORY)
	if err != nil {
		return 0, false, err
	}
	defer parent.Close()
	fd, name := int(parent.Fd()), filepath.Base(dir)
	s, err := lookAt(fd, name)
	was = s.mode & 0o7777
	return was, s.isDir() && next(was) != was && unix.Fchmodat(fd, name, next(was), unix.AT_SYMLINK_NOFOLLOW) == nil, err
}
