package agentstate

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"time"

	"go.yaml.in/yaml/v3"

	"paddock/internal/fsutil"
)

// maxHead is how far into a record its folder is sought.
const maxHead = 8 << 10

// mirror pairs the host's folder, where all projects' records lie mixed, with the
// project's own. Patterns match the records in either.
type mirror struct {
	host, own string
	patterns  []string
}

// copyRecords copies this project's records that are new or newer. One of the
// two folders is a sandbox's, so both are reached through handles.
func (s *State) copyRecords(m mirror, fromDir, toDir string) {
	from, err := os.OpenRoot(fromDir)
	if err != nil {
		return // the agent has never run there
	}
	defer from.Close()
	_ = os.MkdirAll(toDir, 0o700)
	to, err := os.OpenRoot(toDir)
	if err != nil {
		s.unsaved(m.host, err)
		return
	}
	defer to.Close()
	for _, pattern := range m.patterns {
		names, _ := fs.Glob(folders{from}, pattern)
		for _, unsafeName := range names {
			if err := s.copyRecord(from, to, unsafeName); err != nil {
				s.unsaved(path.Join(m.host, unsafeName), err)
			}
		}
	}
}

// folders is a tree for fs.Glob in which a pipe does not make a listing wait.
type folders struct{ root *os.Root }

func (f folders) Open(string) (fs.File, error)               { return nil, fs.ErrInvalid }
func (f folders) Stat(name string) (fs.FileInfo, error)      { return f.root.Lstat(name) }
func (f folders) ReadDir(name string) ([]fs.DirEntry, error) { return listIn(f.root, name, -1), nil }

func (s *State) copyRecord(from, to *os.Root, unsafeName string) error {
	source, info := s.openRecord(from, unsafeName)
	if source == nil {
		return nil
	}
	defer source.Close()
	if there, err := to.Lstat(unsafeName); err == nil {
		if !there.ModTime().Before(info.ModTime()) {
			return nil
		}
		// Another project's record is never replaced.
		old, _ := s.openRecord(to, unsafeName)
		if old == nil {
			return nil
		}
		_ = old.Close()
	}
	temporary := unsafeName + ".tmp-" + rand.Text()
	err := to.MkdirAll(path.Dir(unsafeName), 0o700)
	if err == nil {
		_, err = createIn(to, temporary, io.NewSectionReader(source, 0, min(info.Size(), maxDatabase)), 0o600)
	}
	if err == nil {
		err = errors.Join(to.Chtimes(temporary, time.Time{}, info.ModTime()), to.Rename(temporary, unsafeName))
	}
	if err != nil {
		_ = to.Remove(temporary)
	}
	return err
}

// openRecord returns nil unless the file is a record of this project.
func (s *State) openRecord(root *os.Root, unsafeName string) (*os.File, fs.FileInfo) {
	f, err := openIn(root, unsafeName)
	if err != nil {
		return nil, nil
	}
	head := make([]byte, maxHead)
	n, _ := f.ReadAt(head, 0)
	if info, err := f.Stat(); err == nil && fsutil.Within(path.Clean(folderIn(head[:n])), s.opts.Project) {
		return f, info
	}
	_ = f.Close()
	return nil, nil
}

// folderIn returns the first "cwd" in the start of a JSON or YAML text.
func folderIn(head []byte) (dir string) {
	if _, rest, ok := bytes.Cut(head, []byte(`"cwd":`)); ok {
		_ = json.NewDecoder(bytes.NewReader(rest)).Decode(&dir)
	} else if _, rest, ok := bytes.Cut(head, []byte("\ncwd:")); ok {
		line, _, _ := bytes.Cut(rest, []byte("\n"))
		_ = yaml.Unmarshal(line, &dir)
	}
	return dir
}
