package terminal

import (
	"os/exec"
	"path/filepath"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
)

// hiddenRemedy says how to show a program that only the host has, or is "".
func (o *Options) hiddenRemedy() string {
	path, err := exec.LookPath(o.Argv[0])
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return ""
	}
	// The file and not its folder, which may be home itself.
	flags := "--allow-read " + fault.ShellWord(path)
	if target := fsutil.Resolve(path); target != path {
		flags += " --allow-read " + fault.ShellWord(target)
	}
	return "start the sandbox with " + flags + ", or see `paddock why exec " + fault.ShellWord(path) + "`"
}
