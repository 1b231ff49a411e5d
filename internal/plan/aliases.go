package plan

import (
	"path"
	"strings"

	"paddock/internal/fsutil"
)

// aliases returns the other places where the host's mounts show file, or a part of it.
func aliases(mounts []Mount, file string) []string {
	holder := mountOf(mounts, file)
	if holder < 0 {
		return nil
	}
	var found []string
	for i, other := range mounts {
		if i == holder || other.Device != mounts[holder].Device {
			continue
		}
		inner := path.Join(mounts[holder].Root, strings.TrimPrefix(file, mounts[holder].Point))
		alias := other.Point
		if fsutil.Within(inner, other.Root) {
			alias = path.Join(other.Point, strings.TrimPrefix(inner, other.Root))
		} else if !fsutil.Within(other.Root, inner) {
			continue
		}
		if !fsutil.Within(alias, file) && mountOf(mounts, alias) == i {
			found = append(found, alias)
		}
	}
	return found
}

// mountOf returns the index of the mount that holds file, or -1.
func mountOf(mounts []Mount, file string) int {
	holder := -1
	for i, mount := range mounts {
		if fsutil.Within(file, mount.Point) && (holder < 0 || len(mount.Point) >= len(mounts[holder].Point)) {
			holder = i
		}
	}
	return holder
}
