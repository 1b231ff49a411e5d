package stage

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"paddock/internal/fsutil"
	"paddock/internal/gitrepo"
	"paddock/internal/kernel"
)

// Entry is what is at a path. The zero Entry is nothing.
type Entry struct {
	// Mode has the type and permission bits, as the kernel numbers them.
	Mode    uint32      `json:"mode,omitempty"`
	Size    int64       `json:"size,omitempty"`
	Inode   uint64      `json:"inode,omitempty"`
	Changed int64       `json:"changed,omitempty"`
	Written int64       `json:"written,omitempty"`
	Link    fsutil.Name `json:"link,omitempty"`
	// Sum stands for a file's content, once that has been read.
	Sum string `json:"sum,omitempty"`
}

func (e Entry) kind() uint32 { return e.Mode & unix.S_IFMT }
func (e Entry) exists() bool { return e.Mode != 0 }
func (e Entry) isDir() bool  { return e.kind() == unix.S_IFDIR }
func (e Entry) isFile() bool { return e.kind() == unix.S_IFREG }
func (e Entry) isLink() bool { return e.kind() == unix.S_IFLNK }

// handle is an open folder that no link led to.
type handle struct{ *os.File }

// at names an entry of the folder, wherever the folder is by now.
func (h handle) at(name string) string {
	return kernel.HandlePath(h.File) + "/" + name
}

func openNoLinks(path string, flags int) (*os.File, error) {
	fd, err := kernel.OpenNoLinks(unix.AT_FDCWD, path, flags)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

// inParent calls act with a name for path that runs through no link. Its last
// part may be one, so act must not follow that.
func inParent(path string, act func(name string) error) error {
	dir, err := openNoLinks(filepath.Dir(path), kernel.PathOnly|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer dir.Close()
	err = act(handle{dir}.at(filepath.Base(path)))
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return &fs.PathError{Op: "change", Path: path, Err: errno}
	}
	return err
}

func absent(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

// look takes a path that runs through a link for one that does not exist.
func look(path string) (e Entry, err error) {
	f, err := openLent(path, kernel.PathOnly|unix.O_NOFOLLOW)
	if absent(err) {
		return e, nil
	}
	if err != nil {
		return e, err
	}
	defer f.Close()
	var st unix.Stat_t
	if err := unix.Fstat(int(f.Fd()), &st); err != nil {
		return e, err
	}
	e = Entry{Mode: modeOf(&st), Inode: st.Ino, Changed: st.Ctim.Nano(), Written: st.Mtim.Nano()}
	if e.isFile() {
		e.Size = st.Size
	}
	if e.isLink() {
		text := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(int(f.Fd()), "", text)
		e.Link = fsutil.Name(text[:max(n, 0)])
		return e, err
	}
	return e, nil
}

func chmod(path string, mode uint32) error {
	f, err := openLent(path, kernel.PathOnly)
	if err != nil {
		return err
	}
	defer f.Close()
	return unix.Chmod(kernel.HandlePath(f), mode&0o7777)
}

// openLent opens a path even if the sandbox took the owner's permissions away
// from it or from a folder above it. The modes are put back before it returns.
func openLent(path string, flags int) (*os.File, error) {
	f, err := openNoLinks(path, flags)
	if !errors.Is(err, unix.EACCES) || path == "/" {
		return f, err
	}
	parent, err := openLent(filepath.Dir(path), kernel.PathOnly|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	defer lend(parent, unix.S_IXUSR)()
	fd, err := unix.Openat(int(parent.Fd()), filepath.Base(path), kernel.PathOnly|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	named := os.NewFile(uintptr(fd), path)
	if info, err := named.Stat(); flags&unix.O_NOFOLLOW == 0 && (err != nil || info.Mode()&fs.ModeSymlink != 0) {
		return nil, errors.Join(&fs.PathError{Op: "open", Path: path, Err: unix.ELOOP}, named.Close())
	}
	if flags&kernel.PathOnly != 0 {
		return named, nil
	}
	defer named.Close()
	defer lend(named, unix.S_IRUSR)()
	return os.OpenFile(kernel.HandlePath(named), flags, 0)
}

func modeOf(st *unix.Stat_t) uint32 { return uint32(st.Mode) } //nolint:unconvert // it has 16 bits on macOS

func lend(f *os.File, bit uint32) (giveBack func()) {
	var st unix.Stat_t
	name := kernel.HandlePath(f)
	if unix.Fstat(int(f.Fd()), &st) != nil || modeOf(&st)&bit != 0 || unix.Chmod(name, modeOf(&st)&0o7777|bit) != nil {
		return func() {}
	}
	return func() { _ = unix.Chmod(name, modeOf(&st)&0o7777) }
}

// openFile opens a regular file for reading.
func openFile(path string) (*os.File, error) {
	f, err := openLent(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY)
	if err != nil {
		return nil, err
	}
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.Join(&fs.PathError{Op: "read", Path: path, Err: unix.EINVAL}, f.Close())
	}
	return f, nil
}

func namesIn(dir string) ([]string, error) {
	f, err := openLent(dir, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Readdirnames(-1)
}

// overlayMark returns one of the overlay's notes on a file of its upper folder.
func overlayMark(path, name string) (value string, ok bool) {
	f, err := openLent(path, unix.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		return "", false
	}
	defer f.Close()
	defer lend(f, unix.S_IRUSR)()
	buffer := make([]byte, 256)
	n, err := unix.Fgetxattr(int(f.Fd()), "user.overlay."+name, buffer)
	return string(buffer[:max(n, 0)]), err == nil
}

// sum reads the file at source as a version of the host's path.
func sum(source, path string) (string, error) {
	f, err := openFile(source)
	if err != nil {
		return "", err
	}
	defer f.Close()
	return sumOf(f, path)
}

func sumOf(f *os.File, path string) (string, error) {
	// Any `git status` may rewrite the index, which must not pass for a change.
	if isIndex(path) {
		data, _ := io.ReadAll(io.NewSectionReader(f, 0, gitrepo.MaxIndex))
		for _, hashSize := range []int{20, 32} {
			if digest, err := gitrepo.IndexSum(data, hashSize); err == nil {
				return "index:" + hex.EncodeToString(digest), nil
			}
		}
	}
	hash := sha256.New()
	_, err := io.Copy(hash, struct{ io.Reader }{f})
	return hex.EncodeToString(hash.Sum(nil)), err
}

func isIndex(path string) bool { return filepath.Base(path) == "index" }

// holds reports whether the host has e at path. The time of the last change
// decides, unless the content is known and is the same after all.
func holds(path string, e Entry) (bool, error) {
	now, err := look(path)
	switch {
	case err != nil || now.Mode != e.Mode:
		return false, err
	case !e.isFile():
		return now.Link == e.Link, nil
	case now.Inode == e.Inode && now.Changed == e.Changed:
		return true, nil
	case e.Sum == "" || now.Size != e.Size && !isIndex(path):
		return false, nil
	}
	digest, err := sum(path, path)
	return digest == e.Sum, err
}
