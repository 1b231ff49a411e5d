// Package inplace applies a plan where nothing can be mounted. The sandbox's own
// files are kept in a folder on the host, and a table says what stands at each
// path. It enforces nothing: a boundary turns the table into its own rules.
package inplace

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"paddock/internal/fsutil"
	"paddock/internal/userenv"
)

// Space is the host folder that holds one sandbox's own files.
type Space struct {
	// Dir is free of links.
	Dir string
	// Lock keeps the folder from being swept for as long as any process holds it.
	Lock *os.File
}

// NewSpace makes an empty space, and removes those of sandboxes that are gone.
func NewSpace(env userenv.Env) (*Space, error) {
	parent := filepath.Join(env.StateDir(), "places")
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return nil, err
	}
	sweep(parent)
	dir, err := os.MkdirTemp(fsutil.Resolve(parent), "")
	if err != nil {
		return nil, err
	}
	lock, err := lockFolder(dir)
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	return &Space{Dir: dir, Lock: lock}, nil
}

// Remove deletes the space with all that is in it.
func (s *Space) Remove() error { return errors.Join(fsutil.RemoveTree(s.Dir), s.Lock.Close()) }

func lockFolder(dir string) (*os.File, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func sweep(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		// A new one may be about to be locked.
		if info, err := entry.Info(); err != nil || time.Since(info.ModTime()) < time.Minute {
			continue
		}
		if lock, err := lockFolder(filepath.Join(parent, entry.Name())); err == nil {
			_ = (&Space{Dir: lock.Name(), Lock: lock}).Remove() // the next start tries again
		}
	}
}
