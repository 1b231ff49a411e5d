package guest

import (
	"bytes"
	"cmp"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"paddock/internal/wire"
)

const (
	defaultPath = "/usr/local/bin:/usr/bin:/bin"
	// scriptShell runs a script that has no #! line.
	scriptShell = "/bin/sh"
)

// lookUp finds a program as a shell does: the first in PATH that can be run.
// Failing that, one that cannot be run makes the error EACCES and not ENOENT.
func lookUp(name, dir string, env []string) (string, error) {
	if strings.Contains(name, "/") {
		return name, runnable(from(dir, name))
	}
	search := defaultPath
	for _, variable := range env {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			search = value
			break
		}
	}
	failure := unix.ENOENT
	for folder := range strings.SplitSeq(search, ":") {
		path := cmp.Or(folder, ".") + "/" + name
		if info, err := os.Stat(from(dir, path)); err != nil || info.IsDir() {
			continue
		}
		if runnable(from(dir, path)) == nil {
			return path, nil
		}
		failure = unix.EACCES
	}
	return "", failure
}

func runnable(path string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return unix.EISDIR
	}
	return unix.Access(path, unix.X_OK)
}

// from returns path as seen from dir. It is not cleaned: ".." may follow a link.
func from(dir, path string) string {
	if strings.HasPrefix(path, "/") {
		return path
	}
	return dir + "/" + path
}

// isText reports whether a shell would take the file for a script, were the
// kernel to refuse it.
func isText(path string) bool {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var head [80]byte
	n, err := unix.Pread(fd, head[:], 0)
	if err != nil {
		return false
	}
	line, _, _ := bytes.Cut(head[:n], []byte("\n"))
	return bytes.IndexByte(line, 0) < 0
}

// Program finds a command's file as a shell does. If a shell would take that file
// for a script, were the kernel to refuse it, script is the command line for that.
func Program(command *wire.Command) (path string, script []string, stage wire.Stage, err error) {
	if len(command.Argv) == 0 {
		return "", nil, wire.StageLookup, unix.ENOENT
	}
	if err := unix.Access(command.Dir+"/.", unix.X_OK); err != nil {
		return "", nil, wire.StageFolder, err
	}
	if path, err = lookUp(command.Argv[0], command.Dir, command.Env); err != nil {
		return "", nil, wire.StageLookup, err
	}
	if isText(from(command.Dir, path)) {
		script = append([]string{scriptShell, "--", path}, command.Argv[1:]...)
	}
	return path, script, 0, nil
}
