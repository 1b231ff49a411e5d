//go:build linux

// Package image makes an OCI image a sandbox's root, without root or an engine.
//
// An image is read from a layout or an archive on disk, or from the store of
// Docker or Podman. Nothing is pulled. Its content is presumed hostile: it is
// unpacked below one folder, as the user's, with no devices and no set-id bits.
package image

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/userenv"
)

// Image is one that has been unpacked.
type Image struct {
	// Root is the host's folder with its files. The path holds no link.
	Root string `json:"-"`
	// Env has its variables, as NAME=VALUE.
	Env []string
}

const (
	// cacheName changes with what an entry holds, so no other version reads one.
	cacheName  = "images-v1"
	rootName   = "root"
	recordName = "image.json"
)

// Get returns the image of that name, and unpacks it unless the cache has it.
func Get(env userenv.Env, name string, notef func(string, ...any)) (Image, error) {
	c := cache{dir: filepath.Join(env.CacheDir(), cacheName), announce: func() { notef("unpacking %s", name) }}
	var img Image
	var err error
	if file, tag, ok := onDisk(env, name); ok {
		img, err = c.fromDisk(file, tag)
	} else {
		img, err = c.fromEngine(env, name)
	}
	if err == nil {
		return img, nil
	}
	cause := fmt.Sprintf("cannot use the image %s: %s", fault.ShellWord(name), fault.Escape(fmt.Sprintf("%.500s", err)))
	if known, ok := errors.AsType[*problem](err); ok {
		return Image{}, fault.New(cause, known.remedy)
	}
	return Image{}, fault.New(cause, "save it again, as with `docker save -o image.tar NAME`, and see that "+env.Tilde(c.dir)+" has room")
}

// problem is a failure with a remedy of its own.
type problem struct{ cause, remedy string }

func (p *problem) Error() string { return p.cause }

// onDisk parts a name that is a path, or is written as Podman and skopeo write one.
func onDisk(env userenv.Env, name string) (file, tag string, ok bool) {
	switch kind, rest, _ := strings.Cut(name, ":"); {
	case rest != "" && slices.Contains([]string{"oci", "oci-archive", "docker-archive"}, kind):
		file, tag, _ = strings.Cut(rest, ":")
	case slices.Contains([]string{"", ".", "..", "~"}, strings.Split(name, "/")[0]):
		file = name
	default:
		return "", "", false
	}
	if rest, ok := strings.CutPrefix(file, "~/"); ok {
		file = filepath.Join(env.Home, rest)
	} else if !filepath.IsAbs(file) {
		file = filepath.Join(env.Dir, file)
	}
	return file, tag, true
}

type cache struct {
	dir      string
	announce func()
}

// entry returns the image kept under key, which fill first makes in an empty
// folder if there is none. An entry appears whole or not at all.
func (c cache) entry(key string, fill func(dir string) (Image, error)) (Image, error) {
	dir := filepath.Join(c.dir, key)
	if img, err := load(dir); err == nil {
		return img, nil
	}
	lock, err := fsutil.Lock(dir + ".lock")
	if err != nil {
		return Image{}, err
	}
	defer lock.Close()
	if img, err := load(dir); err == nil {
		return img, nil
	}
	c.announce()
	draft := dir + ".part"
	defer fsutil.RemoveTree(draft) //nolint:errcheck // the next attempt tries again
	if err := errors.Join(fsutil.RemoveTree(dir), fsutil.RemoveTree(draft), os.Mkdir(draft, 0o700)); err != nil {
		return Image{}, err
	}
	img, err := fill(draft)
	if err != nil {
		return Image{}, err
	}
	record, _ := json.Marshal(img) // strings always can be
	if err := errors.Join(os.WriteFile(filepath.Join(draft, recordName), record, 0o600), flush(lock)); err != nil {
		return Image{}, err
	}
	if err := os.Rename(draft, dir); err != nil {
		return Image{}, err
	}
	return load(dir)
}

func load(dir string) (Image, error) {
	img := Image{Root: fsutil.Resolve(filepath.Join(dir, rootName))}
	record, err := os.ReadFile(filepath.Join(dir, recordName))
	if err == nil {
		_, err = os.Stat(img.Root)
	}
	if err != nil {
		return Image{}, err
	}
	err = json.Unmarshal(record, &img)
	return img, err
}

func (c cache) fromDisk(file, tag string) (Image, error) {
	s, err := openStore(file)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Image{}, &problem{file + " does not exist", "name an OCI layout, or an archive as `docker save -o image.tar NAME` writes"}
	case errors.Is(err, errPacked):
		// Its digest is known only once it is unpacked, which is what the cache is to spare.
		return c.entry("file-"+fsutil.Key(identity(file)+tag), func(dir string) (Image, error) {
			return viaArchive(dir, tag, func(archive string) error { return unpackArchive(file, archive) })
		})
	case err != nil:
		return Image{}, err
	}
	defer s.Close()
	found, err := s.describe(tag)
	if err != nil {
		return Image{}, err
	}
	return c.entry(found.digest, func(dir string) (Image, error) { return s.unpack(found, dir) })
}

// viaArchive fills dir from an archive that write makes there.
func viaArchive(dir, tag string, write func(archive string) error) (Image, error) {
	archive := filepath.Join(dir, "archive")
	defer os.Remove(archive)
	if err := write(archive); err != nil {
		return Image{}, err
	}
	s, err := openStore(archive)
	if err != nil {
		return Image{}, err
	}
	defer s.Close()
	found, err := s.describe(tag)
	if err != nil {
		return Image{}, err
	}
	return s.unpack(found, dir)
}
