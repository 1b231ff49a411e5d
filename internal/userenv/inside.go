package userenv

import (
	"os"
	"strings"
)

// RunVar names the folder that stands for /run/paddock where nothing can be
// mounted. Like InsideVar it informs and never guards.
const RunVar = "PADDOCK_RUN"

// RunPath returns where this process, inside a sandbox, finds a file of /run/paddock.
func RunPath(file string) string {
	if dir := os.Getenv(RunVar); dir != "" {
		return dir + strings.TrimPrefix(file, "/run/paddock")
	}
	return file
}
