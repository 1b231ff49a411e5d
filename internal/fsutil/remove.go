package fsutil

import (
	"io/fs"
	"os"
	"path/filepath"
)

// RemoveTree is os.RemoveAll for a tree that a sandbox has written, whose folders
// may forbid it. It follows no link out of the tree.
func RemoveTree(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	parent, err := os.OpenRoot(filepath.Dir(dir))
	if err != nil {
		return err
	}
	defer parent.Close()
	openUp(parent, filepath.Base(dir))
	return os.RemoveAll(dir)
}

// openUp ignores failures: the removal tells if they mattered.
func openUp(parent *os.Root, name string) {
	_ = parent.Chmod(name, 0o700)
	dir, err := parent.OpenRoot(name)
	if err != nil {
		return
	}
	defer dir.Close()
	entries, _ := fs.ReadDir(dir.FS(), ".")
	for _, entry := range entries {
		if entry.IsDir() {
			openUp(dir, entry.Name())
		}
	}
}
