package config

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"

	"paddock/internal/fault"
	"paddock/internal/policy"
)

// pipeWait is how long the writer of a pipe may take over a whole policy.
const pipeWait = 10 * time.Second

// absent is false for a link that leads nowhere: its denials must not be lost unannounced.
func absent(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ENAMETOOLONG)
}

// isCovered reports whether dir is the empty stand-in for a hidden folder. That is
// the user's own, which no folder that root has made in /etc is.
func isCovered(dir string) bool {
	var stat syscall.Stat_t
	return syscall.Lstat(dir, &stat) == nil && stat.Mode == syscall.S_IFDIR && int(stat.Uid) == os.Geteuid()
}

// ReadFile reads a file or a pipe that the user named, up to one byte more than
// a policy may hold. It never waits for long.
func ReadFile(path string) ([]byte, error) { return read(path, path, true) }

func read(name, path string, pipes bool) ([]byte, error) {
	readable := func(info fs.FileInfo, err error) error {
		if err != nil {
			return readError(name, err)
		}
		if mode := info.Mode(); !mode.IsRegular() && (!pipes || mode&fs.ModeNamedPipe == 0) {
			return fault.New(name+" is not a regular file", "put a policy file there, or name another")
		}
		return nil
	}
	// Look first, because merely opening a device can act on it.
	if err := readable(os.Stat(path)); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, readError(name, err)
	}
	defer func() { _ = f.Close() }()
	if err := readable(f.Stat()); err != nil {
		return nil, err
	}
	_ = f.SetReadDeadline(time.Now().Add(pipeWait)) // a regular file takes none, and needs none
	data, err := io.ReadAll(io.LimitReader(f, policy.MaxSize+1))
	if err != nil {
		return nil, readError(name, err)
	}
	return data, nil
}

func readError(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	remedy := "make it readable"
	switch {
	case errors.Is(err, fs.ErrNotExist):
		remedy = "check the name, and where it leads if it is a link"
	case errors.Is(err, os.ErrDeadlineExceeded):
		remedy = "write the policy to a file, and name that"
	}
	return fault.Wrap(err, "cannot read "+name, remedy)
}
