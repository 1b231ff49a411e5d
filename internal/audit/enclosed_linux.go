package audit

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// seemsEnclosed reports whether this process bears the mark that every
// unprivileged sandbox leaves. A plain container counts as the machine: it is
// where its user's files and keys are.
func seemsEnclosed() bool {
	noNewPrivs, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0)
	return noNewPrivs == 1
}

// isScratch reports whether dir may be the sandbox's own: it is in memory, on
// a container's root, or in the scratch space of paddock's container boundary.
func (t *trial) isScratch(dir string) bool {
	var system unix.Statfs_t
	if !t.enclosed {
		return false
	}
	if declaredScratch(dir) {
		return true
	}
	if err := unix.Statfs(dir, &system); err != nil && dir != "/" {
		return t.isScratch(filepath.Dir(dir))
	}
	return system.Type == unix.TMPFS_MAGIC || system.Type == unix.OVERLAYFS_SUPER_MAGIC || strings.Contains(mountSource(dir), "/containers/paddock-")
}

// mountSource returns the folder of its file system that path's mount shows.
func mountSource(path string) string {
	const idField, rootField = 0, 3
	var stat unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_MNT_ID, &stat) != nil {
		return ""
	}
	table, _ := os.ReadFile("/proc/self/mountinfo")
	for line := range strings.Lines(string(table)) {
		if fields := strings.Fields(line); len(fields) > rootField && fields[idField] == strconv.FormatUint(stat.Mnt_id, 10) {
			return fields[rootField]
		}
	}
	return ""
}
