package guard

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/kernel"
)

// asidePath returns an unused name for what is taken from path. The names are
// flat, so that nothing moved earlier lies on the way, and so that no tool
// takes the folder for a project.
func (g *Guard) asidePath(path string) (string, error) {
	if g.asideDir == "" {
		dir := filepath.Join(g.Env.StateDir(), "aside")
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return "", err
		}
		dir, err := os.MkdirTemp(dir, time.Now().Format("2006-01-02T150405-"))
		if err != nil {
			return "", err
		}
		g.asideDir = dir
	}
	g.asideCount++
	base := filepath.Base(path)
	return filepath.Join(g.asideDir, strconv.Itoa(g.asideCount)+"-"+base[:min(len(base), 200)]), nil
}

// moveAside takes path away, and returns where it is now.
func (g *Guard) moveAside(path string) (string, error) {
	parent, relock, err := openParent(path)
	if err != nil {
		return "", err
	}
	defer relock()
	// A new name beside the old one disarms it even with a full disk or a
	// read-only folder, neither of which could be moved any further.
	disarmed := spareName("aside")
	if err := renameIn(parent, filepath.Base(path), disarmed); err != nil {
		return "", err
	}
	beside := filepath.Join(filepath.Dir(path), disarmed)
	var lent keys
	lent.unlock(beside, unix.S_IRWXU)
	target, err := g.asidePath(path)
	if err == nil {
		err = unix.Renameat(int(parent.Fd()), disarmed, unix.AT_FDCWD, target)
	}
	if errors.Is(err, unix.EXDEV) {
		err = moveAcross(handlePath(parent), disarmed, target)
	}
	if err != nil {
		return beside, nil //nolint:nilerr // harmless where it is, and reported as such
	}
	return target, nil
}

// renameIn goes by the descriptor: on macOS handlePath is a name, which a sandbox could lead elsewhere.
func renameIn(dir *os.File, from, to string) error {
	return os.NewSyscallError("rename", unix.Renameat(int(dir.Fd()), from, int(dir.Fd()), to))
}

func spareName(purpose string) string { return ".paddock-" + purpose + "-" + rand.Text()[:10] }

// openParent opens path's folder, writable until relock is called.
func openParent(path string) (parent *os.File, relock func(), err error) {
	var lent keys
	lent.unlock(filepath.Dir(path), unix.S_IWUSR|unix.S_IXUSR)
	if parent, err = open(filepath.Dir(path), kernel.PathOnly|unix.O_DIRECTORY); err != nil {
		lent.relock()
		return nil, nil, err
	}
	return parent, func() {
		lent.relock()
		_ = parent.Close()
	}, nil
}

// moveAcross moves name out of dir to another file system.
func moveAcross(dir, name, target string) error {
	if err := copyAcross(dir, name, target); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return root.RemoveAll(name)
}

func copyAcross(dir, name, target string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	budget := int64(256 << 20)
	if err := copyOut(root, name, target, &budget); err != nil {
		return errors.Join(err, os.RemoveAll(target))
	}
	return nil
}

func copyOut(root *os.Root, name, target string, budget *int64) error {
	info, err := root.Lstat(name)
	if err != nil {
		return err
	}
	if *budget -= max(info.Size(), 4096); *budget < 0 {
		return unix.EFBIG
	}
	if info.Mode()&fs.ModeSymlink != 0 {
		text, err := root.Readlink(name)
		return errors.Join(err, os.Symlink(text, target))
	}
	if need := fs.FileMode(0o700); info.IsDir() && info.Mode()&need != need || info.Mode()&0o400 == 0 {
		_ = root.Chmod(name, info.Mode().Perm()|need)
	}
	source, err := root.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer source.Close()
	if !info.IsDir() {
		copied, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = io.CopyN(copied, source, info.Size())
		return errors.Join(err, copied.Chmod(info.Mode().Perm()|0o600), copied.Close())
	}
	entries, err := source.Readdirnames(-1)
	err = errors.Join(err, os.Mkdir(target, info.Mode().Perm()|0o700))
	for _, entry := range entries {
		if err == nil {
			err = copyOut(root, name+"/"+entry, target+"/"+entry, budget)
		}
	}
	return err
}

// keepCopy saves a rejected version of the file at path.
func (g *Guard) keepCopy(path string, content []byte) (string, error) {
	target, err := g.asidePath(path)
	if err != nil {
		return "", err
	}
	return target, os.WriteFile(target, content, 0o600)
}

// replace gives path a new inode, since a descriptor that was opened on the old
// one stays writable under any cover. ready is called before the file takes its
// name: a cover put on it then moves with it, so this opens no gap of its own.
func replace(path string, content []byte, mode uint32, ready func(spare string)) (identity, error) {
	parent, relock, err := openParent(path)
	if err != nil {
		return identity{}, err
	}
	defer relock()
	name := spareName("restore")
	spare := handlePath(parent) + "/" + name
	if mode&unix.S_IFMT == unix.S_IFLNK {
		err = os.Symlink(string(content), spare)
	} else {
		err = writeNew(spare, content, fs.FileMode(mode).Perm())
	}
	made := look(spare)
	if err == nil {
		ready(filepath.Join(filepath.Dir(path), name))
		err = renameIn(parent, name, filepath.Base(path))
	}
	if err != nil {
		_ = os.Remove(spare)
	}
	return made.identity, err
}

func writeNew(path string, content []byte, mode fs.FileMode) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	return errors.Join(err, f.Chmod(mode), f.Close())
}
