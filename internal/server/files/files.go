// Package files is the program that does one file operation inside a sandbox,
// with that sandbox's rights and view, so that the server never opens a path
// that a sandbox can change.
//
// Its argument is a Request. It prints a Reply on one line, and then a file's
// bytes or, for a watch, a Reply for each event.
package files

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"paddock/internal/remote/parcel"
)

// Name is what the binary is called when it is started for this.
const Name = "paddock-files"

// Request is one operation. Paths are absolute.
type Request struct {
	// Op is a method of E2B's Filesystem service, "read", "write" or "hold".
	Op           string            `json:"op"`
	Path         string            `json:"path"`
	Destination  string            `json:"destination"`
	Depth        int               `json:"depth"`
	Recursive    bool              `json:"recursive"`
	IncludeEntry bool              `json:"includeEntry"`
	Metadata     map[string]string `json:"metadata"`
}

// Reply is a failure, with a code of Connect's, or a message for the client.
type Reply struct {
	Code    string          `json:"code,omitempty"`
	Message string          `json:"message,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
}

// CodeNoSpace is the one code that is not Connect's.
const CodeNoSpace = "no_space"

var errByHand = errors.New(Name + " is started by paddockd, or by a paddock of its age, and not by hand")

type object = map[string]any

// Main does the operation in args.
func Main(args []string) error {
	if len(args) > 2 && args[0] == parcel.Protocol {
		return project(args[1], args[2:])
	}
	var request Request
	if len(args) != 1 || json.Unmarshal([]byte(args[0]), &request) != nil {
		return errByHand
	}
	if err := request.do(); err != nil {
		return json.NewEncoder(os.Stdout).Encode(Reply{Code: codeOf(err), Message: err.Error()})
	}
	return nil
}

func reply(result any) error {
	data, err := json.Marshal(result)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(Reply{Result: data})
}

func codeOf(err error) string {
	errno, _ := errors.AsType[syscall.Errno](err)
	switch errno {
	case unix.ENOENT:
		return "not_found"
	case unix.EEXIST, unix.ENOTEMPTY:
		return "already_exists"
	case unix.EACCES, unix.EPERM, unix.EROFS, unix.EBUSY:
		return "permission_denied"
	case unix.ENOSPC, unix.EDQUOT, unix.EFBIG:
		return CodeNoSpace
	case unix.EMFILE, unix.E2BIG:
		return "resource_exhausted"
	case unix.EISDIR, unix.ENOTDIR, unix.EINVAL, unix.ELOOP, unix.ENAMETOOLONG, unix.EXDEV, unix.ENXIO, unix.ENOTSUP, unix.ERANGE:
		return "invalid_argument"
	}
	return "internal"
}

func (r Request) do() error {
	switch r.Op {
	case "Stat":
		return replyEntry(r.Path, nil)
	case "MakeDir":
		if info, err := os.Stat(r.Path); err == nil && info.IsDir() {
			return &fs.PathError{Op: "mkdir", Path: r.Path, Err: unix.EEXIST}
		}
		return replyEntry(r.Path, os.MkdirAll(r.Path, 0o755))
	case "Move":
		return replyEntry(r.Destination, move(r.Path, r.Destination))
	case "Remove":
		if err := os.RemoveAll(r.Path); err != nil {
			return err
		}
		return reply(object{})
	case "ListDir":
		entries, err := list(nil, r.Path, max(r.Depth, 1))
		if err != nil {
			return err
		}
		return reply(object{"entries": entries})
	case "WatchDir":
		return r.watch()
	case "read":
		return read(r.Path)
	case "write":
		return r.write()
	case "hold":
		_, err := io.Copy(io.Discard, os.Stdin)
		return err
	}
	return fmt.Errorf("there is no operation %q", r.Op)
}

func replyEntry(path string, err error) error {
	if err != nil {
		return err
	}
	found, err := describe(path)
	if err != nil {
		return err
	}
	return reply(object{"entry": found})
}

func move(from, to string) error {
	if _, err := os.Lstat(from); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	err := os.Rename(from, to)
	if errors.Is(err, unix.EXDEV) {
		// Home and /tmp are two mounts.
		if said, failure := exec.Command("mv", "-T", "--", from, to).CombinedOutput(); failure != nil {
			return fmt.Errorf("%w: %s", err, said)
		}
		return nil
	}
	return err
}

// openRegular refuses a pipe or a device, which may never end.
func openRegular(path string, flags int) (*os.File, fs.FileInfo, error) {
	file, err := os.OpenFile(path, flags|unix.O_NONBLOCK, 0o644)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	switch {
	case err != nil:
	case info.IsDir():
		err = fmt.Errorf("%s: %w", path, unix.EISDIR)
	case !info.Mode().IsRegular():
		err = fmt.Errorf("%s is not a regular file: %w", path, unix.EINVAL)
	}
	return file, info, err
}

func read(path string) error {
	file, info, err := openRegular(path, os.O_RDONLY)
	if err != nil {
		return err
	}
	if err := reply(info.Size()); err != nil {
		return err
	}
	var content io.Reader = file
	// Files in /proc claim to be empty.
	if info.Size() > 0 {
		content = io.LimitReader(file, info.Size())
	}
	if _, err := io.Copy(struct{ io.Writer }{os.Stdout}, content); err != nil {
		os.Exit(1) // a Reply would pass for content
	}
	return nil
}

func (r Request) write() error {
	if err := os.MkdirAll(filepath.Dir(r.Path), 0o755); err != nil {
		return err
	}
	file, _, err := openRegular(r.Path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	_, err = io.Copy(struct{ io.Writer }{file}, struct{ io.Reader }{os.Stdin})
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if err := setMetadata(r.Path, r.Metadata); err != nil {
		return err
	}
	written := object{"name": filepath.Base(r.Path), "path": r.Path, "type": "file"}
	if len(r.Metadata) > 0 {
		written["metadata"] = r.Metadata
	}
	return reply(written)
}
