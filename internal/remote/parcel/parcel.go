// Package parcel is the form in which a project travels to a remote sandbox, and
// its changes travel back: a tar archive under gzip, of folders, files and links.
// A character device stands for a deletion.
package parcel

import (
	"archive/tar"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	"paddock/internal/fsutil"
	"paddock/internal/gitrepo"
)

const (
	// Helper is the program inside a paddockd sandbox that takes and makes parcels.
	Helper = "/run/paddock/bin/paddock-files"
	// Protocol is its first argument, and changes with the form of any of the rest.
	Protocol = "project.v1"
	// ExitFile gets the command's exit code, for a client that was not there to hear it.
	ExitFile = "/tmp/.paddock-exit"

	maxPath, maxDepth = 3072, 200
)

// Mark is what was at a path. Two are equal if nothing that matters has changed.
type Mark struct {
	// Path is from the top of the project.
	Path fsutil.Name `json:"path"`
	Mode fs.FileMode `json:"mode"`
	// Sum stands for a file's content or a link's text.
	Sum string `json:"sum,omitempty"`
}

// Entry is one path in a parcel.
type Entry struct {
	Path string
	// Mode has the type and the permissions, and no special bits.
	Mode    fs.FileMode
	Deleted bool
	Size    int64
	Link    string
	Written time.Time
}

// Describe returns the entry for a path, unless it is of a kind that does not travel.
func Describe(root *os.Root, name string, info fs.FileInfo) (e Entry, ok bool, err error) {
	e = Entry{Path: name, Mode: info.Mode() & (fs.ModeType | fs.ModePerm), Written: info.ModTime()}
	switch e.Mode.Type() {
	case 0:
		e.Size = info.Size()
	case fs.ModeDir:
		e.Mode |= 0o700
	case fs.ModeSymlink:
		e.Mode |= fs.ModePerm
		e.Link, err = root.Readlink(name)
	default:
		return e, false, nil
	}
	return e, true, err
}

// Open opens the very file that info is about, whatever has taken its name since.
func Open(root *os.Root, name string, info fs.FileInfo) (*os.File, error) {
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if now, err := file.Stat(); err != nil || !os.SameFile(info, now) {
		return nil, errors.Join(fmt.Errorf("%s was replaced while it was read", name), file.Close())
	}
	return file, nil
}

// Look returns the mark of what is at a path now.
func Look(root *os.Root, name string) (Mark, error) {
	info, err := root.Lstat(name)
	if err != nil {
		return Mark{}, err
	}
	e, _, err := Describe(root, name, info)
	if err != nil || !e.Mode.IsRegular() {
		return e.mark(""), err
	}
	file, err := Open(root, name, info)
	if err != nil {
		return Mark{}, err
	}
	defer file.Close()
	sum, err := copyAndSum(io.Discard, e, file)
	return e.mark(sum), err
}

func (e Entry) mark(sum string) Mark {
	if e.Link != "" {
		sum = hex.EncodeToString([]byte(e.Link))
	}
	return Mark{fsutil.Name(e.Path), e.Mode, sum}
}

// copyAndSum leaves the file times in git's index out of its sum, since any `git
// status` rewrites them.
func copyAndSum(to io.Writer, e Entry, content io.Reader) (string, error) {
	var index strings.Builder
	hash := sha256.New()
	if to = io.MultiWriter(to, hash); path.Base(e.Path) == "index" && e.Size <= gitrepo.MaxIndex {
		to = io.MultiWriter(to, &index)
	}
	if _, err := io.CopyN(to, content, e.Size); errors.Is(err, io.EOF) {
		return "", fmt.Errorf("%s became shorter while it was read", e.Path)
	} else if err != nil {
		return "", err
	}
	for _, hashSize := range []int{20, 32} {
		if sum, err := gitrepo.IndexSum([]byte(index.String()), hashSize); err == nil {
			return "index:" + hex.EncodeToString(sum), nil
		}
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}

// Writer makes a parcel.
type Writer struct {
	zipped  *gzip.Writer
	archive *tar.Writer
}

// NewWriter returns a Writer, which the caller must Close.
func NewWriter(to io.Writer) *Writer {
	zipped, _ := gzip.NewWriterLevel(to, gzip.BestSpeed) // the level is a valid one
	return &Writer{zipped, tar.NewWriter(zipped)}
}

// Add writes an entry, with its content if it is a file.
func (w *Writer) Add(e Entry, content io.Reader) (Mark, error) {
	header := &tar.Header{Name: e.Path, Mode: int64(e.Mode.Perm()), Size: e.Size, Linkname: e.Link, ModTime: e.Written, Format: tar.FormatPAX}
	switch {
	case e.Deleted:
		header.Typeflag = tar.TypeChar
	case e.Mode.IsDir():
		header.Typeflag = tar.TypeDir
	case e.Link != "":
		header.Typeflag = tar.TypeSymlink
	}
	if err := w.archive.WriteHeader(header); err != nil || header.Typeflag != 0 {
		return e.mark(""), err
	}
	sum, err := copyAndSum(w.archive, e, content)
	return e.mark(sum), err
}

// Close ends the parcel.
func (w *Writer) Close() error { return errors.Join(w.archive.Close(), w.zipped.Close()) }

// Bounds are the most that a parcel may hold.
type Bounds struct {
	Entries int
	// Names is the bytes of paths and links, and Content those of files.
	Names, Content int64
}

// Read calls visit for each entry of a hostile parcel, and fails unless all of it
// arrives whole. Paths are clean, relative, and below the top. A link's text is not judged.
func Read(unsafeParcel io.Reader, bounds Bounds, visit func(Entry, io.Reader) error) error {
	const perEntry = 16 << 10
	unzipped, err := gzip.NewReader(unsafeParcel)
	if err != nil {
		return fmt.Errorf("the parcel is damaged: %w", err)
	}
	// Headers and padding count too, so that no run of them is endless.
	limited := &io.LimitedReader{R: unzipped, N: perEntry}
	for archive, left := tar.NewReader(limited), bounds; ; {
		header, err := archive.Next()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a parcel that was cut short
			// The sum at the end of gzip tells whether anything is missing.
			if _, err = io.Copy(io.Discard, limited); err == nil && limited.N > 0 {
				return nil
			}
			err = errors.Join(err, errors.New("it has no proper end"))
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return fmt.Errorf("the parcel is damaged: %w", err)
		}
		e, err := entryOf(header)
		if err != nil {
			return err
		}
		left.Entries, left.Names, left.Content = left.Entries-1, left.Names-int64(len(e.Path)+len(e.Link)), left.Content-e.Size
		if left.Entries < 0 || left.Names < 0 || left.Content < 0 {
			return fmt.Errorf("there are more than %d paths, %d MiB of names or %d MiB of files", bounds.Entries, bounds.Names>>20, bounds.Content>>20)
		}
		limited.N = e.Size + perEntry
		if err := visit(e, archive); err != nil {
			return err
		}
	}
}

func entryOf(header *tar.Header) (Entry, error) {
	name := header.Name
	e := Entry{Path: name, Mode: fs.FileMode(header.Mode) & fs.ModePerm, Written: header.ModTime} //nolint:gosec // the other bits are dropped
	if name != path.Clean(name) || path.IsAbs(name) || name == "." || strings.HasPrefix(name+"/", "../") || strings.Contains(name, "\x00") {
		return e, fmt.Errorf("the path %.200q is not one within the project", name)
	}
	if len(name) > maxPath || strings.Count(name, "/") > maxDepth {
		return e, fmt.Errorf("the path %.200q is too long", name)
	}
	switch link := header.Linkname; {
	case header.Typeflag == tar.TypeReg:
		e.Size = header.Size
	case header.Typeflag == tar.TypeDir:
		e.Mode |= fs.ModeDir | 0o700
	case header.Typeflag == tar.TypeChar:
		e.Deleted = true
	case header.Typeflag == tar.TypeSymlink && link != "" && len(link) <= maxPath:
		e.Mode, e.Link = fs.ModeSymlink|fs.ModePerm, link
	default:
		return e, fmt.Errorf("%.200q is not a folder, a file or a symbolic link", name)
	}
	return e, nil
}

// Place makes an entry below root, where nothing may have its name yet.
func Place(root *os.Root, e Entry, content io.Reader) error {
	switch {
	case e.Mode.IsDir():
		if err := root.Mkdir(e.Path, 0o700); err != nil {
			return err
		}
		return root.Chmod(e.Path, e.Mode.Perm())
	case e.Link != "":
		return root.Symlink(e.Link, e.Path)
	}
	file, err := root.OpenFile(e.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(struct{ io.Writer }{file}, content)
	return errors.Join(err, file.Chmod(e.Mode.Perm()), file.Close(), root.Chtimes(e.Path, e.Written, e.Written))
}
