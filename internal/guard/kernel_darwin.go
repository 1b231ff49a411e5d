package guard

import (
	"os"

	"golang.org/x/sys/unix"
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
