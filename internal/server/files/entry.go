package files

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/server/driver"
)

const (
	metadataPrefix = "user.e2b."
	maxEntries     = 50_000
	// maxAttribute is the kernel's bound on a value, and on a list of names.
	maxAttribute = 64 << 10
)

type entry struct {
	Name          string            `json:"name"`
	Path          string            `json:"path"`
	Type          string            `json:"type"`
	Size          int64             `json:"size,string"`
	Mode          uint32            `json:"mode"`
	Permissions   string            `json:"permissions"`
	Owner         string            `json:"owner"`
	Group         string            `json:"group"`
	ModifiedTime  time.Time         `json:"modifiedTime"`
	SymlinkTarget string            `json:"symlinkTarget,omitempty"`
	Metadata      map[string]string `json:"metadata,omitempty"`
}

// describe gives a link the type of what it leads to, since older clients leave
// any other type out of a listing.
func describe(path string) (entry, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return entry{}, err
	}
	e := entry{
		Name: info.Name(), Path: path, Type: "FILE_TYPE_FILE", Size: info.Size(), Permissions: info.Mode().String(),
		ModifiedTime: info.ModTime().UTC(), Metadata: metadata(path),
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		e.Owner, e.Group = account(int(stat.Uid) == os.Getuid()), account(int(stat.Gid) == os.Getgid())
	}
	if info.Mode().Type() == fs.ModeSymlink {
		e.SymlinkTarget, _ = os.Readlink(path)
		if target, err := os.Stat(path); err != nil {
			e.Type = "FILE_TYPE_SYMLINK"
		} else if resolved, err := filepath.EvalSymlinks(path); err == nil {
			info, e.SymlinkTarget = target, resolved
		}
	}
	if e.Mode = uint32(info.Mode().Perm()); info.IsDir() {
		e.Type = "FILE_TYPE_DIRECTORY"
	}
	return e, nil
}

// account names an owner. Only one is mapped inside.
func account(own bool) string {
	if own {
		return driver.User
	}
	return "nobody"
}

func list(entries []entry, dir string, depth int) ([]entry, error) {
	found, err := os.ReadDir(dir)
	if err != nil {
		return entries, err
	}
	for _, each := range found {
		path := filepath.Join(dir, each.Name())
		if e, err := describe(path); err == nil {
			entries = append(entries, e)
		}
		if each.IsDir() && depth > 1 {
			entries, _ = list(entries, path, depth-1) // one that cannot be read is still listed
		}
		if len(entries) > maxEntries {
			return entries, fmt.Errorf("there are more than %d entries; list fewer levels: %w", maxEntries, unix.E2BIG)
		}
	}
	return entries, nil
}

func metadata(path string) map[string]string {
	if size, _ := unix.Listxattr(path, nil); size <= 0 {
		return nil
	}
	buffer, all := make([]byte, maxAttribute), map[string]string{}
	size, _ := unix.Listxattr(path, buffer)
	for name := range strings.SplitSeq(string(buffer[:max(size, 0)]), "\x00") {
		if key, ok := strings.CutPrefix(name, metadataPrefix); ok {
			if size, err := unix.Getxattr(path, name, buffer); err == nil {
				all[key] = string(buffer[:size])
			}
		}
	}
	return all
}

// setMetadata replaces what the file had.
func setMetadata(path string, all map[string]string) error {
	for key := range metadata(path) {
		if err := unix.Removexattr(path, metadataPrefix+key); err != nil {
			return fmt.Errorf("clear the metadata of %s: %w", path, err)
		}
	}
	for key, value := range all {
		if err := unix.Setxattr(path, metadataPrefix+key, []byte(value), 0); err != nil {
			return fmt.Errorf("set the metadata of %s: %w", path, err)
		}
	}
	return nil
}
