//go:build linux

package container

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"paddock/internal/fsutil"
	"paddock/internal/userenv"
)

// KeeperName is the role that clears up after a paddock that was killed.
const KeeperName = "paddock-keeper"

// scratch is the host folder that holds a container's scratch space.
type scratch struct {
	dir string
	// lock is the folder itself, which the keeper holds as well.
	lock   *os.File
	keeper *exec.Cmd
	// alive is the keeper's stdin, which the kernel closes however paddock ends.
	alive io.WriteCloser
}

func newScratch(env userenv.Env, name string, e engine) (_ *scratch, err error) {
	parent := filepath.Join(env.StateDir(), "containers")
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return nil, err
	}
	fsutil.SweepFolders(parent)
	s := &scratch{dir: filepath.Join(fsutil.Resolve(parent), name)}
	if err := os.Mkdir(s.dir, 0o700); err != nil {
		return nil, err
	}
	if s.lock, err = fsutil.LockFolder(s.dir); err != nil {
		return nil, errors.Join(err, os.Remove(s.dir))
	}
	s.keeper = &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{KeeperName, s.dir, e.name, e.program}, Dir: "/", Env: e.env,
		ExtraFiles: []*os.File{s.lock}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if s.alive, err = s.keeper.StdinPipe(); err == nil {
		err = s.keeper.Start()
	}
	if err != nil {
		return nil, errors.Join(err, s.lock.Close(), os.Remove(s.dir))
	}
	return s, nil
}

func (s *scratch) remove() {
	_ = fsutil.RemoveTree(s.dir) // a later start sweeps up what is left
	_, _, _ = s.keeper.Process.Kill(), s.keeper.Wait(), s.lock.Close()
}

// Keeper waits for paddock to go, and then removes its container and scratch folder.
func Keeper(args []string) error {
	if len(args) != 3 || filepath.Base(filepath.Dir(args[0])) != "containers" {
		return errors.New(KeeperName + " is started by paddock, not by hand")
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
	engine{name: args[1], program: args[2], env: os.Environ()}.remove(filepath.Base(args[0]))
	return fsutil.RemoveTree(args[0])
}
