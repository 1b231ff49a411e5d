// Package inplace applies a plan where nothing can be mounted. The sandbox's own
// files are kept in a folder on the host, and a table says what stands at each
// path. It enforces nothing: a boundary turns the table into its own rules.
package inplace

import (
	"errors"
	"os"
	"path/filepath"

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
	fsutil.SweepFolders(parent)
	dir, err := os.MkdirTemp(fsutil.Resolve(parent), "")
	if err != nil {
		return nil, err
	}
	lock, err := fsutil.LockFolder(dir)
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	return &Space{Dir: dir, Lock: lock}, nil
}

// Remove deletes the space with all that is in it.
func (s *Space) Remove() error { return errors.Join(fsutil.RemoveTree(s.Dir), s.Lock.Close()) }
