package agentstate

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/keyfile"
)

// stamp tells one version of a file from another. A missing file has the zero stamp.
type stamp struct {
	inode          uint64
	size, modified int64
}

func stampOf(info fs.FileInfo, err error) stamp {
	if err != nil {
		return stamp{}
	}
	return stamp{inode: info.Sys().(*syscall.Stat_t).Ino, size: info.Size(), modified: info.ModTime().UnixNano()}
}

// openIn opens a regular file of the sandbox's. A pipe does not make it wait.
func openIn(root *os.Root, unsafeName string) (*os.File, error) {
	before, err := root.Lstat(unsafeName)
	if err != nil {
		return nil, err
	}
	f, err := root.OpenFile(unsafeName, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil && before.Mode().IsRegular() {
		return nil, err
	}
	if err == nil {
		if opened, err := f.Stat(); err == nil && before.Mode().IsRegular() && os.SameFile(before, opened) {
			return f, nil
		}
		_ = f.Close()
	}
	return nil, errors.New("it is not a regular file")
}

func readIn(root *os.Root, unsafeName string) ([]byte, error) {
	f, err := openIn(root, unsafeName)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return keyfile.Read(f)
}

// createIn makes a new file in the sandbox, dated a little back so that any
// write to it changes its stamp.
func createIn(root *os.Root, name string, content io.Reader, mode fs.FileMode) (stamp, error) {
	f, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return stamp{}, err
	}
	defer f.Close()
	if _, err := io.Copy(f, content); err != nil {
		return stamp{}, err
	}
	then := unix.NsecToTimeval(time.Now().Add(-20 * time.Millisecond).UnixNano())
	_ = unix.Futimes(int(f.Fd()), []unix.Timeval{then, then})
	return stampOf(f.Stat()), nil
}
