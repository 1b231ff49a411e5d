// Package kernel gives one name to each thing that Linux and macOS do differently.
// Where macOS promises less, the function's comment there says so.
package kernel

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// ReopenRoot returns a handle on an open folder that no link can lead out of.
func ReopenRoot(dir *os.File) (*os.Root, error) {
	root, err := os.OpenRoot(HandlePath(dir))
	if err != nil {
		return nil, err
	}
	// On macOS the way there is by name, which can have changed hands.
	held, err := dir.Stat()
	if found, _ := root.Stat("."); err != nil || !os.SameFile(held, found) {
		return nil, errors.Join(&os.PathError{Op: "open", Path: dir.Name(), Err: unix.ESTALE}, root.Close())
	}
	return root, nil
}

// Pipe returns a pipe whose ends neither block nor outlive an exec.
func Pipe() (read, write int, err error) {
	var ends [2]int
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := unix.Pipe(ends[:]); err != nil {
		return -1, -1, err
	}
	for _, end := range ends {
		unix.CloseOnExec(end)
		_ = unix.SetNonblock(end, true) // cannot fail on a new pipe
	}
	return ends[0], ends[1], nil
}
