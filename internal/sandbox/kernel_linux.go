package sandbox

import (
	"os"

	"golang.org/x/sys/unix"

	"paddock/internal/boundary"
	"paddock/internal/boundary/native"
)

func defaultWall() boundary.Kind { return native.Kind() }

func isInMemory(dir *os.File) bool {
	var space unix.Statfs_t
	return unix.Fstatfs(int(dir.Fd()), &space) == nil && space.Type == unix.TMPFS_MAGIC
}

func isWritableOverlay(dir *os.File) bool {
	var fs unix.Statfs_t
	return unix.Fstatfs(int(dir.Fd()), &fs) == nil && fs.Type == unix.OVERLAYFS_SUPER_MAGIC && fs.Flags&unix.ST_RDONLY == 0
}
