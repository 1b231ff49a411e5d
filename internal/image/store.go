//go:build linux

package image

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"

	"github.com/klauspost/compress/zstd"
)

// store is a folder, or a tar archive, that holds images.
type store struct {
	io.Closer
	open func(name string) (io.ReadCloser, error)
}

const (
	gzipMagic, zstdMagic = "\x1f\x8b", "\x28\xb5\x2f\xfd"
	// maxMembers is far more than the blobs of any archive of images.
	maxMembers = 1 << 16
)

var errPacked = errors.New("the archive is compressed twice")

func openStore(file string) (store, error) {
	if root, err := os.OpenRoot(file + "/"); err == nil {
		return store{root, func(name string) (io.ReadCloser, error) { return regular(root.OpenFile(name, readFlags, 0)) }}, nil
	}
	f, err := regular(os.OpenFile(file, readFlags, 0))
	if err != nil {
		return store{}, err
	}
	members, err := listMembers(f)
	if err != nil {
		return store{}, errors.Join(err, f.Close())
	}
	return store{f, func(name string) (io.ReadCloser, error) {
		member := members[path.Clean(name)]
		if member.link != "" { // Docker links a layer that it has saved already
			member = members[member.link]
		}
		if member.offset == 0 {
			return nil, &fs.PathError{Op: "read", Path: name, Err: fs.ErrNotExist}
		}
		return io.NopCloser(io.NewSectionReader(f, member.offset, member.size)), nil
	}}, nil
}

// readFlags do not wait for the writer of a named pipe.
const readFlags = os.O_RDONLY | syscall.O_NONBLOCK

func regular(f *os.File, err error) (*os.File, error) {
	if err != nil {
		return nil, err
	}
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.Join(fmt.Errorf("%s is not a file", f.Name()), f.Close())
	}
	return f, nil
}

type member struct {
	offset, size int64
	link         string
}

func listMembers(f *os.File) (map[string]member, error) {
	head := make([]byte, len(zstdMagic))
	if _, _ = f.ReadAt(head, 0); bytes.HasPrefix(head, []byte(gzipMagic)) || string(head) == zstdMagic {
		return nil, errPacked
	}
	members := map[string]member{}
	for archive := tar.NewReader(f); len(members) < maxMembers; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return members, nil
		}
		if err != nil {
			return nil, fmt.Errorf("it is not a whole tar archive: %w", err)
		}
		switch name := path.Clean(header.Name); header.Typeflag {
		case tar.TypeSymlink:
			members[name] = member{link: path.Join(path.Dir(name), header.Linkname)}
		case tar.TypeReg:
			offset, err := f.Seek(0, io.SeekCurrent)
			if err != nil {
				return nil, err
			}
			members[name] = member{offset: offset, size: header.Size}
		}
	}
	return nil, errors.New("the archive has too many files")
}

// uncompressed goes by content, since Docker's archives name no media type.
func uncompressed(r io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(r, 1<<16)
	switch head, _ := buffered.Peek(len(zstdMagic)); {
	case bytes.HasPrefix(head, []byte(gzipMagic)):
		return gzip.NewReader(buffered)
	case string(head) == zstdMagic:
		decoder, err := zstd.NewReader(buffered)
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return io.NopCloser(buffered), nil
}

func unpackArchive(packed, archive string) error {
	from, err := regular(os.OpenFile(packed, readFlags, 0))
	if err != nil {
		return err
	}
	defer from.Close()
	plain, err := uncompressed(from)
	if err != nil {
		return err
	}
	defer plain.Close()
	left, err := roomIn(filepath.Dir(archive))
	if err != nil {
		return err
	}
	to, err := os.Create(archive)
	if err != nil {
		return err
	}
	return errors.Join(left.copy(to, plain), to.Close())
}
