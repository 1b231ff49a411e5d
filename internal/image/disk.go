//go:build linux

package image

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// identity changes whenever the file does.
func identity(file string) string {
	var stat unix.Stat_t
	_ = unix.Stat(file, &stat) // reading it tells of the failure
	return fmt.Sprintln(file, stat.Dev, stat.Ino, stat.Size, stat.Ctim)
}

// flush writes out the file system that holds f, which is quicker than file by file.
func flush(f *os.File) error { return unix.Syncfs(int(f.Fd())) }

// room is how many more bytes may be written, so that an image cannot fill the disk.
type room int64

var errNoRoom = &problem{"unpacked, it would fill the disk", "make room for paddock's cache, or set XDG_CACHE_HOME"}

func roomIn(dir string) (*room, error) {
	var disk unix.Statfs_t
	err := unix.Statfs(dir, &disk)
	left := room(disk.Bavail) * room(disk.Bsize) / 10 * 9
	return &left, err
}

func (r *room) take(size int64) error {
	if size < 0 || room(size) > *r {
		return errNoRoom
	}
	*r -= room(size)
	return nil
}

// copy is io.Copy within the room.
func (r *room) copy(to io.Writer, from io.Reader) error {
	n, err := io.Copy(to, io.LimitReader(from, int64(*r)+1))
	if err != nil {
		return err
	}
	return r.take(n)
}
