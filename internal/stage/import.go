package stage

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"paddock/internal/fsutil"
	"paddock/internal/remote/parcel"
	"paddock/internal/userenv"
)

// Import is a stage that is being filled with the changes made to a copy of the
// project. No command sees it until it is sealed.
type Import struct {
	stage *Stage
	files *os.Root
	// sent has what the copy began with.
	sent map[string]parcel.Mark
	// placed tells of each path in files whether it is a folder.
	placed map[string]bool
	// listed has the paths that changed, and whether each was deleted.
	listed map[string]bool
}

// NewImport begins the stage of a run that began at spec.Started, in place of any
// earlier try. The caller must Close it.
func NewImport(env userenv.Env, spec Spec, sent []parcel.Mark) (*Import, error) {
	s := &Stage{env: env, manifest: manifest{
		Version: formatVersion, Name: spec.Name, Project: fsutil.Name(spec.Project), Started: spec.Started,
		Roots: []fsutil.Name{fsutil.Name(spec.Project)}, Denials: spec.Denials,
	}}
	s.dir = importDir(env, spec)
	upper := s.Layers()[0].Upper
	if err := errors.Join(fsutil.RemoveTree(s.dir), os.MkdirAll(upper, 0o700)); err != nil {
		return nil, err
	}
	files, err := os.OpenRoot(upper)
	im := &Import{s, files, make(map[string]parcel.Mark, len(sent)), map[string]bool{".": true}, map[string]bool{}}
	for _, mark := range sent {
		im.sent[string(mark.Path)] = mark
	}
	return im, err
}

func importDir(env userenv.Env, spec Spec) string {
	return filepath.Join(fsutil.Resolve(stagesDir(env)), fsutil.Key(spec.Project), fmt.Sprintf("%d-0", spec.Started.UnixNano()))
}

// Imported reports whether the import of a run has been sealed.
func Imported(env userenv.Env, spec Spec) bool {
	_, err := os.Stat(filepath.Join(importDir(env, spec), manifestFile))
	return err == nil
}

// Sent reports whether the copy began with a path.
func (im *Import) Sent(name string) bool {
	_, sent := im.sent[name]
	return sent
}

// Add takes one entry from parcel.Read. Nothing is ever written through a link.
func (im *Import) Add(e parcel.Entry, content io.Reader) error {
	if _, twice := im.listed[e.Path]; twice || e.Deleted && !im.Sent(e.Path) {
		return fmt.Errorf("%.200q is listed twice, or is deleted though it was never sent", e.Path)
	}
	if im.listed[e.Path] = e.Deleted; e.Deleted {
		return nil
	}
	if err := im.placeFolder(path.Dir(e.Path)); err != nil {
		return err
	}
	im.placed[e.Path] = e.Mode.IsDir()
	return parcel.Place(im.files, e, content)
}

// placeFolder makes a folder that has not changed itself, and so must have been sent.
func (im *Import) placeFolder(name string) error {
	isDir, placed := im.placed[name]
	if isDir {
		return nil
	}
	if placed || !im.sent[name].Mode.IsDir() {
		return fmt.Errorf("%.200q holds files, and is not a folder", name)
	}
	if err := im.placeFolder(path.Dir(name)); err != nil {
		return err
	}
	im.placed[name] = true
	return parcel.Place(im.files, parcel.Entry{Path: name, Mode: im.sent[name].Mode}, nil)
}

// Seal makes it a stage like any other, with spec's denials in place of the first
// ones. It returns the number of changes, once they would survive a power cut.
func (im *Import) Seal(spec Spec) (int, error) {
	s := im.stage
	host, err := os.OpenRoot(string(s.Project))
	if err != nil {
		return 0, err
	}
	defer host.Close()
	names := slices.AppendSeq(slices.Collect(maps.Keys(im.placed)), maps.Keys(im.listed))
	slices.SortFunc(names, func(a, b string) int {
		return strings.Compare(strings.ReplaceAll(a, "/", "\x00"), strings.ReplaceAll(b, "/", "\x00"))
	})
	// From the leaves up, so that a folder knows what stays in it.
	gone := map[string]bool{}
	for _, name := range slices.Backward(slices.Compact(names)) {
		if name == "." {
			continue
		}
		if err := im.compare(host, name, gone); err != nil {
			return 0, err
		}
	}
	slices.Reverse(s.Changes)
	if err := im.flush(); err != nil {
		return 0, err
	}
	s.Denials, s.Sealed = spec.Denials, true
	return len(s.Changes), s.save()
}

func (im *Import) flush() error {
	s := im.stage
	if len(im.placed) > fewFiles {
		return flush(s.dir, true)
	}
	for name := range im.placed {
		path := s.upper(filepath.Join(string(s.Project), name))
		// A link is flushed with its folder.
		if e, err := look(path); err == nil && e.isLink() {
			continue
		}
		file, err := openLent(path, unix.O_RDONLY)
		if err != nil {
			return err
		}
		if err := errors.Join(file.Sync(), file.Close()); err != nil {
			return err
		}
	}
	return flush(filepath.Dir(s.dir), false)
}

func (im *Import) compare(host *os.Root, name string, gone map[string]bool) (err error) {
	s := im.stage
	c := &Change{Path: fsutil.Name(filepath.Join(string(s.Project), name))}
	full := string(c.Path)
	if c.Old, err = look(full); err != nil {
		return err
	}
	_, listed := im.listed[name]
	if _, placed := im.placed[name]; placed {
		if c.New, err = look(s.upper(full)); err != nil {
			return err
		}
	}
	if c.Old.isDir() && !listed {
		return nil
	}
	if c.Old.isDir() && !c.New.exists() {
		// A folder stays for the sake of what the sandbox never saw in it.
		inside, err := namesIn(full)
		if err != nil || slices.ContainsFunc(inside, func(each string) bool { return !gone[name+"/"+each] }) {
			return err
		}
	}
	gone[name] = !c.New.exists()
	if err := s.note(c, s.upper(full)); err != nil {
		return err
	}
	if was, sent := im.sent[name]; sent {
		now, err := parcel.Look(host, name)
		c.Overtaken = !c.Old.exists() || err != nil || now != was
	}
	return nil
}

// Close deletes a stage that was not sealed.
func (im *Import) Close() {
	_ = im.files.Close()
	if _, err := os.Stat(filepath.Join(im.stage.dir, manifestFile)); errors.Is(err, fs.ErrNotExist) {
		_ = fsutil.RemoveTree(im.stage.dir) // the next try removes it too
	}
}
