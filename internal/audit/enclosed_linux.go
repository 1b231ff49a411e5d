package audit

import (
	"path/filepath"

	"golang.org/x/sys/unix"
)

// seemsEnclosed reports whether this process bears the mark that every
// unprivileged sandbox leaves. A plain container counts as the machine: it is
// where its user's files and keys are.
func seemsEnclosed() bool {
	noNewPrivs, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0)
	return noNewPrivs == 1
}

// isScratch reports whether dir may be the sandbox's own: it is in memory, or
// on a container's root.
func (t *trial) isScratch(dir string) bool {
	var system unix.Statfs_t
	if !t.enclosed {
		return false
	}
	if err := unix.Statfs(dir, &system); err != nil && dir != "/" {
		return t.isScratch(filepath.Dir(dir))
	}
	return system.Type == unix.TMPFS_MAGIC || system.Type == unix.OVERLAYFS_SUPER_MAGIC
}
