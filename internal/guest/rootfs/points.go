//go:build linux

package rootfs

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"paddock/internal/fsutil"
	"paddock/internal/plan"
)

var errNotScratch = errors.New("it does not exist, and making it would change the host's disk")

// open returns a handle on target. If its last part is a link, that is the link.
func (r *Root) open(target string) (int, error) {
	return openNoLinks(r.fd, target, unix.O_PATH|unix.O_NOFOLLOW)
}

func openNoLinks(root int, name string, flags uint64) (int, error) {
	how := unix.OpenHow{Flags: flags | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	if root != unix.AT_FDCWD {
		// A clean path with no link in it cannot lead above root.
		name = "." + path.Clean("/"+name)
	}
	for {
		fd, err := unix.Openat2(root, name, &how)
		switch {
		case errors.Is(err, unix.EINTR):
		case errors.Is(err, unix.ELOOP):
			return -1, errors.New("a part of the path is a link")
		default:
			return fd, err
		}
	}
}

// create has maker add target to its folder, which is made first if it is missing.
func (r *Root) create(target string, maker func(dir int, name string) error) error {
	dir, err := r.writableDir(path.Dir(target))
	if errors.Is(err, unix.ENOENT) {
		if err = r.dir(plan.Step{Target: path.Dir(target)}); err == nil {
			dir, err = r.writableDir(path.Dir(target))
		}
	}
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	if err := maker(dir, path.Base(target)); err != nil {
		return err
	}
	r.made[target] = true
	return nil
}

// unmake removes a mount point that create made, and its folders while they are empty.
func (r *Root) unmake(target string) {
	for ; r.made[target]; target = path.Dir(target) {
		dir, err := r.writableDir(path.Dir(target))
		if err != nil {
			return
		}
		if err = unix.Unlinkat(dir, path.Base(target), unix.AT_REMOVEDIR); errors.Is(err, unix.ENOTDIR) {
			err = unix.Unlinkat(dir, path.Base(target), 0)
		}
		_ = unix.Close(dir)
		if err != nil {
			return
		}
		delete(r.made, target)
	}
}

// writableDir opens a folder of scratch space so that it can be added to.
func (r *Root) writableDir(target string) (int, error) {
	dir, err := openNoLinks(r.fd, target, unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return -1, err
	}
	stat, err := statOf(dir)
	door, ok := r.scratch[stat.Dev]
	if err == nil && ok && door == nil {
		return dir, nil
	}
	_ = unix.Close(dir)
	if err != nil || !ok || !fsutil.Within(target, door.target) {
		return -1, cmp.Or(err, errNotScratch)
	}
	return openNoLinks(door.fd, strings.TrimPrefix(target, door.target), unix.O_PATH|unix.O_DIRECTORY)
}

// pointFor returns the maker of a mount point that suits tree.
func pointFor(tree int) func(dir int, name string) error {
	return func(dir int, name string) error {
		if isDir(tree) {
			return makeDir(dir, name, 0o755)
		}
		return unix.Mknodat(dir, name, unix.S_IFREG|0o644, 0)
	}
}

// makeDir makes a folder of exactly this mode, whatever the umask.
func makeDir(dir int, name string, mode uint32) error {
	if err := unix.Mkdirat(dir, name, mode); err != nil {
		return err
	}
	var stat unix.Stat_t
	if unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil && stat.Mode == unix.S_IFDIR|mode {
		return nil
	}
	made, err := openNoLinks(dir, name, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	return errors.Join(unix.Fchmod(made, mode), unix.Close(made))
}

func writeFile(dir int, name string, step plan.Step) error {
	fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	f := os.NewFile(uintptr(fd), name)
	if _, err = f.Write(step.Data); err == nil && step.ModTime != 0 {
		err = unix.UtimesNanoAt(dir, name, []unix.Timespec{{Sec: step.ModTime}, {Sec: step.ModTime}}, unix.AT_SYMLINK_NOFOLLOW)
	}
	return errors.Join(err, f.Chmod(fs.FileMode(modeOf(step, 0o644))), f.Close())
}

func statOf(fd int) (unix.Stat_t, error) {
	var stat unix.Stat_t
	err := unix.Fstat(fd, &stat)
	return stat, err
}

func isDir(fd int) bool {
	stat, err := statOf(fd)
	return err == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR
}
