//go:build linux

package image

import (
	"archive/tar"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

const (
	// A whiteout removes a name of the layers below, and an opaque one all names in its folder.
	whiteout, opaque = ".wh.", ".wh..wh..opq"
	maxLinks         = 40
	maxPath          = 4096
	// entryCost is what a name takes of the disk, besides its content.
	entryCost = 4096
)

// unpack lays an image's layers over each other in dir.
func (s store) unpack(d description, dir string) (Image, error) {
	left, err := roomIn(dir)
	if err = errors.Join(err, os.Mkdir(filepath.Join(dir, rootName), 0o755)); err != nil {
		return Image{}, err
	}
	root, err := os.OpenRoot(filepath.Join(dir, rootName))
	if err != nil {
		return Image{}, err
	}
	defer root.Close()
	for i, name := range d.layers {
		if err := s.apply(name, d.config.RootFS.DiffIDs[i], &layer{root: root, room: left, own: map[string]bool{}}); err != nil {
			return Image{}, fmt.Errorf("layer %d: %w", i+1, err)
		}
	}
	return Image{Env: slices.DeleteFunc(d.config.Config.Env, func(variable string) bool {
		return strings.Index(variable, "=") < 1 || strings.Contains(variable, "\x00")
	})}, nil
}

func (s store) apply(name, digest string, l *layer) error {
	blob, err := s.open(name)
	if err != nil {
		return err
	}
	defer blob.Close()
	plain, err := uncompressed(blob)
	if err != nil {
		return err
	}
	defer plain.Close()
	sum := sha256.New()
	for archive := tar.NewReader(io.TeeReader(plain, sum)); ; {
		unsafeHeader, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = l.add(unsafeHeader, archive)
		}
		if err != nil {
			return err
		}
	}
	if err := l.room.copy(sum, plain); err != nil { // the padding counts too
		return err
	}
	if fmt.Sprintf("sha256:%x", sum.Sum(nil)) != digest {
		return errors.New("its content does not match its digest")
	}
	return nil
}

// layer is one that is being applied. Whatever it names, os.Root keeps it below root.
type layer struct {
	root *os.Root
	room *room
	// own has the names that this layer has made, and their parents. Its whiteouts spare them.
	own map[string]bool
	// lastDir and lastPlace spare most calls of resolve, as a folder's entries come together.
	lastDir, lastPlace string
}

func (l *layer) add(h *tar.Header, content io.Reader) error {
	dir, base := path.Split(path.Clean("/" + h.Name))
	if base == "" || h.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	if err := errors.Join(l.room.take(entryCost), l.room.take(h.Size), l.enter(dir)); err != nil {
		return err
	}
	if base == opaque {
		return l.removeOlderIn(l.lastPlace)
	}
	if gone, ok := strings.CutPrefix(base, whiteout); ok {
		if gone == "" || gone == "." || gone == ".." {
			return fmt.Errorf("%s names no file", h.Name)
		}
		return l.removeOlder(path.Join(l.lastPlace, gone))
	}
	name := path.Join(l.lastPlace, base)
	if old, err := l.root.Lstat(name); err == nil && (!old.IsDir() || h.Typeflag != tar.TypeDir) {
		l.lastDir = ""
		if err := l.root.RemoveAll(name); err != nil {
			return err
		}
	}
	l.own[name] = true
	return l.create(name, h, content)
}

func (l *layer) create(name string, h *tar.Header, content io.Reader) error {
	mode := fs.FileMode(h.Mode) & 0o755
	switch h.Typeflag {
	case tar.TypeDir:
		return errors.Join(l.root.MkdirAll(name, 0o700), l.root.Chmod(name, mode|0o700))
	case tar.TypeSymlink:
		return l.root.Symlink(h.Linkname, name)
	case tar.TypeLink:
		dir, base := path.Split(path.Clean("/" + h.Linkname))
		place, err := l.resolve(dir)
		if err != nil {
			return err
		}
		return l.root.Link(path.Join(place, base), name)
	case tar.TypeReg, tar.TypeGNUSparse:
		f, err := l.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(f, content)
		// Python and make go by the time.
		return errors.Join(err, f.Chmod(mode|0o400), f.Close(), l.root.Chtimes(name, h.ModTime, h.ModTime))
	default:
		return nil // devices and pipes are left out
	}
}

// enter makes the folder that dir leads to, and sets lastPlace to it.
func (l *layer) enter(dir string) (err error) {
	if dir == l.lastDir {
		return nil
	}
	if l.lastPlace, err = l.resolve(dir); err != nil {
		return err
	}
	l.lastDir = dir
	for place := l.lastPlace; place != "." && !l.own[place]; place = path.Dir(place) {
		if l.own[place] = true; l.room.take(entryCost) != nil {
			return errNoRoom
		}
	}
	return l.root.MkdirAll(l.lastPlace, 0o755)
}

// resolve follows the links in a path as a process whose root this is would.
func (l *layer) resolve(unsafePath string) (string, error) {
	at, links := "/", 0
	for rest := strings.Split(unsafePath, "/"); len(rest) > 0; {
		next := path.Join(at, rest[0])
		if rest = rest[1:]; len(next) > maxPath || len(unsafePath) > maxPath {
			return "", errors.New("a name in it is too long")
		}
		text, err := l.root.Readlink("." + next)
		if err != nil {
			at = next
			continue
		}
		if links++; links > maxLinks {
			return "", &fs.PathError{Op: "follow", Path: unsafePath, Err: syscall.ELOOP}
		}
		if rest = append(strings.Split(text, "/"), rest...); path.IsAbs(text) {
			at = "/"
		}
	}
	return path.Join(".", at), nil
}

func (l *layer) removeOlder(name string) error {
	if l.lastDir = ""; !l.own[name] {
		return l.root.RemoveAll(name)
	}
	if info, err := l.root.Lstat(name); err != nil || !info.IsDir() {
		return nil //nolint:nilerr // nothing is below it
	}
	return l.removeOlderIn(name)
}

func (l *layer) removeOlderIn(dir string) error {
	f, err := l.root.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	names, err := f.Readdirnames(-1)
	for _, name := range names {
		err = errors.Join(err, l.removeOlder(path.Join(dir, name)))
	}
	return err
}
