package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"paddock/internal/plan"
)

// makeWanted makes the granted paths that the host lacks, so that they can be
// mounted, and takes back at exit those that stayed empty.
func (s *Sandbox) makeWanted(wanted []plan.Wanted) error {
	for _, w := range wanted {
		made, err := makePath(w)
		s.onClose(func() error {
			for _, file := range slices.Backward(made) {
				removeUnused(file)
			}
			return nil
		})
		if err != nil {
			s.notef("%s is missing and cannot be made, so it stays unwritable: %v", s.Env.Tilde(w.Path), errors.Unwrap(err))
		} else if _, err := s.guardFolder(w.Path); err != nil {
			return err
		}
	}
	return nil
}

// makePath returns what it made, outermost first.
func makePath(w plan.Wanted) (made []string, err error) {
	if _, err := os.Lstat(filepath.Dir(w.Path)); errors.Is(err, fs.ErrNotExist) {
		if made, err = makePath(plan.Wanted{Path: filepath.Dir(w.Path), IsDir: true}); err != nil {
			return made, err
		}
	}
	if w.IsDir {
		err = os.Mkdir(w.Path, 0o777)
	} else if f, openErr := os.OpenFile(w.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); openErr == nil {
		err = f.Close()
	} else {
		err = openErr
	}
	switch {
	case errors.Is(err, fs.ErrExist):
		return made, nil
	case err != nil:
		return made, err
	}
	return append(made, w.Path), nil
}

// removeUnused removes an empty file or folder, unless another sandbox holds it.
func removeUnused(file string) {
	f, err := os.OpenFile(file, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && (info.IsDir() || info.Size() == 0) && syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
		_ = os.Remove(file) // a folder that is not empty stays
	}
}

// holdEmptyGrants keeps the sandbox that made a granted path from removing it
// while this one has it mounted.
func (s *Sandbox) holdEmptyGrants() {
	for _, r := range s.files.policy.Filesystem.AllowWrite {
		f, err := os.OpenFile(r.Path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
		if err != nil {
			continue
		}
		names, _ := f.Readdirnames(1)
		if info, err := f.Stat(); err != nil || !info.IsDir() || len(names) > 0 {
			_ = f.Close()
			continue
		}
		_ = syscall.Flock(int(f.Fd()), syscall.LOCK_SH|syscall.LOCK_NB)
		s.onClose(f.Close)
	}
}
