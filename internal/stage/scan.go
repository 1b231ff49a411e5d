package stage

import (
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"paddock/internal/fsutil"
)

// scan reads the overlays into s.Changes. It visits only what the sandbox
// touched, and the host's folders that it deleted.
func (s *Stage) scan() error {
	s.Changes = nil
	for _, layer := range s.Layers() {
		// A new protected folder is listed before it is moved here, and may never be.
		if upper, err := look(layer.Upper); err == nil && !upper.exists() && s.Private != nil {
			continue
		}
		if err := s.compare(layer.Root, layer.Upper, false); err != nil {
			return err
		}
	}
	deleted := deletions(s.Changes)
	for _, c := range s.Changes {
		if !c.Old.exists() && c.New.isFile() {
			c.Overtaken = s.deletedByHost(c, deleted)
		}
	}
	return nil
}

// compare notes how upper differs from the host's path. If replaced, a folder
// above has been made anew, so that nothing of the host's shows through.
func (s *Stage) compare(path, upper string, replaced bool) error {
	c := &Change{Path: fsutil.Name(path)}
	var err error
	if c.Old, err = look(path); err != nil {
		return err
	}
	if upper != "" {
		if c.New, err = look(upper); err != nil {
			return err
		}
	}
	// The only device that a sandbox can make is the overlay's mark of a deletion.
	if kind := c.New.kind(); kind == unix.S_IFCHR || kind == unix.S_IFBLK || kind == unix.S_IFSOCK {
		c.New = Entry{}
	}
	// A file is not the place to carry another's rights to.
	if c.New.isFile() && c.New.Mode != c.Old.Mode {
		c.New.Mode &^= unix.S_ISUID | unix.S_ISGID
	}
	if err := s.note(c, upper); err != nil {
		return err
	}
	var staged, hidden []string
	if c.New.isDir() {
		opaque, _ := overlayMark(upper, "opaque")
		replaced = replaced || opaque == "y"
		if staged, err = namesIn(upper); err != nil && !absent(err) {
			return err
		}
	}
	if c.Old.isDir() && (replaced || !c.New.isDir()) {
		if hidden, err = namesIn(path); err != nil && !absent(err) {
			return err
		}
	}
	slices.Sort(staged)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(append(hidden, staged...)))) {
		below := ""
		if _, ok := slices.BinarySearch(staged, name); ok {
			below = upper + "/" + name
		}
		if err := s.compare(path+"/"+name, below, replaced); err != nil {
			return err
		}
	}
	return nil
}

// note adds a change, unless it changes nothing.
func (s *Stage) note(c *Change, upper string) (err error) {
	path := string(c.Path)
	if c.Old.isFile() && c.New.isFile() {
		if c.Old.Sum, err = sum(path, path); err != nil {
			return err
		}
		if c.New.Sum, err = sum(upper, path); err != nil {
			return err
		}
	}
	if c.Old.Mode == c.New.Mode && c.Old.Link == c.New.Link && c.Old.Sum == c.New.Sum {
		return nil
	}
	// The overlay may go on showing a file that the host has replaced, so only
	// the start of the run is a safe time to compare with.
	c.Overtaken = c.Old.Changed > s.Started.UnixNano() && (!c.Old.isDir() || c.New.isDir())
	if first := s.indexes[path]; first != nil {
		atStart, _ := sumOf(first, path)
		if atStart == c.New.Sum {
			return nil
		}
		c.Overtaken = c.Overtaken && atStart != c.Old.Sum
	}
	s.Changes = append(s.Changes, c)
	return nil
}

// deletedByHost reports whether a file that looks new is one that the sandbox
// changed and the host has deleted since. Such a file was copied up from the
// host, and its folder there has changed. One that the sandbox renamed into a
// folder that the user works in looks the same, and is taken for a conflict too
// unless its content is that of a file that the sandbox deleted.
func (s *Stage) deletedByHost(c *Change, deleted map[int64][]*Change) bool {
	path := string(c.Path)
	if parent, _ := look(filepath.Dir(path)); parent.Changed <= s.Started.UnixNano() {
		return false
	}
	_, copied := overlayMark(s.upper(path), "origin")
	return copied && s.renamedFrom(c, deleted) == nil
}

// deletions lists the deleted files by size.
func deletions(changes []*Change) map[int64][]*Change {
	deleted := map[int64][]*Change{}
	for _, c := range changes {
		if c.Old.isFile() && !c.New.isFile() {
			deleted[c.Old.Size] = append(deleted[c.Old.Size], c)
		}
	}
	return deleted
}

// renamedFrom takes out of deleted the file that a new one has the content of.
func (s *Stage) renamedFrom(c *Change, deleted map[int64][]*Change) *Change {
	for i, old := range deleted[c.New.Size] {
		if s.sums(c) == nil && s.sums(old) == nil && old.Old.Sum == c.New.Sum {
			deleted[c.New.Size] = slices.Delete(deleted[c.New.Size], i, i+1)
			return old
		}
	}
	return nil
}

// sums reads whichever of a pending change's two files has not been read yet.
func (s *Stage) sums(c *Change) (err error) {
	path := string(c.Path)
	if c.New.isFile() && c.New.Sum == "" {
		if c.New.Sum, err = sum(s.upper(path), path); err != nil {
			return err
		}
	}
	if c.Old.isFile() && c.Old.Sum == "" {
		if same, err := holds(path, c.Old); err != nil || !same {
			return err
		}
		c.Old.Sum, err = sum(path, path)
	}
	return err
}
