package fsutil

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// LockFolder keeps SweepFolders from dir for as long as any process holds the file.
func LockFolder(dir string) (*os.File, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// SweepFolders removes the folders in parent that nobody has locked, as after a
// power cut. What it cannot remove stays for the next sweep.
func SweepFolders(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		// A new one may be about to be locked.
		if info, err := entry.Info(); err != nil || time.Since(info.ModTime()) < time.Minute {
			continue
		}
		if lock, err := LockFolder(filepath.Join(parent, entry.Name())); err == nil {
			_, _ = RemoveTree(lock.Name()), lock.Close()
		}
	}
}
