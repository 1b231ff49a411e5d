package observe

import (
	"fmt"
	"os"
)

// InstallForRenames is Install for renames alone.
func InstallForRenames() (int, error) {
	renames := map[int32]operand{}
	for _, calls := range []map[int32]operand{commonCalls, olderCalls} {
		for number, o := range calls {
			// Only a rename writes a path that is neither its first argument nor its only one.
			if o.use == Write && o.path > 0 {
				renames[number] = o
			}
		}
	}
	return install(renames)
}

// IsListener reports whether a file from inside is one that Install returned.
func IsListener(f *os.File) bool {
	name, _ := os.Readlink(fmt.Sprintf("/proc/self/fd/%d", f.Fd()))
	return name == "anon_inode:seccomp notify"
}
