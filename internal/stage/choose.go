package stage

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/gitrepo"
	"paddock/internal/guard"
	"paddock/internal/profile"
)

// Item is a change as the user is told of it.
type Item struct {
	// Path is from the top of the project, or absolute if it lies outside.
	Path string `json:"path"`
	// Change is "added", "deleted", "modified" or "mode".
	Change string `json:"change"`
	// Type is "file", "folder", "link" or "other".
	Type string `json:"type"`
	// Protected says why it is applied only when named.
	Protected string `json:"protected,omitempty"`
	// Conflict is set if the host's side has changed too.
	Conflict bool `json:"conflict,omitempty"`
	// Git is set for what lies in a git folder.
	Git bool `json:"git,omitempty"`
	// Name is the argument that names it, or the protected folder that it lies in.
	Name string `json:"-"`
}

func (s *Stage) item(c *Change) Item {
	path := string(c.Path)
	item := Item{Path: s.fromTop(path), Change: "modified", Protected: c.why, Git: s.inGitDir(path), Name: s.shown(path)}
	if c.protected != "" {
		item.Name = s.shown(c.protected)
	}
	entry := c.New
	switch {
	case !c.Old.exists():
		item.Change = "added"
	case !c.New.exists():
		item.Change, entry = "deleted", c.Old
	case c.Old.kind() == c.New.kind() && c.Old.Sum == c.New.Sum && c.Old.Link == c.New.Link:
		item.Change = "mode"
	}
	switch entry.kind() {
	case unix.S_IFREG:
		item.Type = "file"
	case unix.S_IFDIR:
		item.Type = "folder"
	case unix.S_IFLNK:
		item.Type = "link"
	default:
		item.Type = "other"
	}
	return item
}

func (s *Stage) items(changes []*Change) []Item {
	items := make([]Item, len(changes))
	for i, c := range changes {
		items[i] = s.item(c)
	}
	return items
}

func (s *Stage) fromTop(path string) string {
	if path == string(s.Project) {
		return "."
	}
	return strings.TrimPrefix(path, string(s.Project)+"/")
}

// inGitDir relies on a second root being the project's git folder.
func (s *Stage) inGitDir(path string) bool {
	return strings.Contains("/"+s.fromTop(path)+"/", "/.git/") || s.Private == nil && len(s.Roots) > 1 && fsutil.Within(path, string(s.Roots[1]))
}

// resolve makes the user's paths absolute. Links in the project stay as they are.
func (s *Stage) resolve(paths []string) []string {
	resolved := make([]string, len(paths))
	for i, path := range paths {
		if resolved[i] = filepath.Join(s.env.Dir, path); filepath.IsAbs(path) {
			resolved[i] = filepath.Clean(path)
		}
		if s.upper(resolved[i]) == "" {
			resolved[i] = filepath.Join(fsutil.Resolve(filepath.Dir(resolved[i])), filepath.Base(resolved[i]))
		}
	}
	return resolved
}

// choose returns the eligible changes at or below paths, or all if there are none.
func (s *Stage) choose(paths []string, eligible func(*Change) bool, lack string) (chosen []*Change, err error) {
	matched := make([]bool, len(paths))
	for _, c := range s.Changes {
		wanted := len(paths) == 0
		for i, path := range paths {
			if eligible(c) && fsutil.Within(string(c.Path), path) {
				wanted, matched[i] = true, true
			}
		}
		if wanted && eligible(c) {
			chosen = append(chosen, c)
		}
	}
	if i := slices.Index(matched, false); i >= 0 {
		return nil, fault.New(fmt.Sprintf("%s has %s at %s", s.Name, lack, s.shown(paths[i])),
			"paths start at the current folder; `paddock diff --json` lists those that are pending")
	}
	return chosen, nil
}

// named reports whether one of paths names a change's protected path, or a part of it.
func named(c *Change, paths []string) bool {
	return slices.ContainsFunc(paths, func(path string) bool {
		return fsutil.Within(string(c.Path), path) && fsutil.Within(path, c.protected)
	})
}

// outcome is the project as it would be with all pending changes.
type outcome struct {
	stage   *Stage
	changes map[string]*Change
	host    map[string]Entry
	// folded has the changes that leave something, by guard.Fold of their paths.
	folded map[string]*Change
}

func (o outcome) Find(path string) (fs.FileMode, string, bool) {
	entry, known := o.host[path]
	source := path
	if c := o.changes[path]; c != nil {
		entry, source = c.New, o.stage.upper(path)
	} else if !known {
		entry, _ = look(path)
		o.host[path] = entry
	}
	if o.changes[path] == nil {
		if c := o.folded[guard.Fold(path)]; c != nil && (!entry.exists() || c.New.isLink()) {
			entry, source = c.New, o.stage.upper(string(c.Path))
		}
	}
	switch entry.kind() {
	case unix.S_IFDIR:
		return fs.ModeDir, source, true
	case unix.S_IFLNK:
		return fs.ModeSymlink, source, true
	}
	return 0, source, entry.exists()
}

// judge marks the pending changes that are protected.
func (s *Stage) judge() error {
	if s.Private != nil {
		s.judgePrivate()
		return nil
	}
	env := s.env
	env.Dir = string(s.Roots[0])
	repo, _ := gitrepo.Find(env)
	g := guard.New(guard.Options{Env: env, Repo: repo, AgentFiles: profile.ProjectFiles(), Report: func(guard.Event) {}})
	for _, root := range s.Roots {
		if _, err := g.Add(string(root)); err != nil {
			return err
		}
	}
	g.Deny(guard.LoadRules(s.Denials), nil)
	o := outcome{s, map[string]*Change{}, map[string]Entry{}, map[string]*Change{}}
	for _, c := range s.Changes {
		if c.pending() {
			o.changes[string(c.Path)] = c
			if c.New.exists() {
				o.folded[guard.Fold(string(c.Path))] = c
			}
		}
	}
	for path, c := range o.changes {
		c.protected, c.why, _ = g.Withholds(path, o)
	}
	return nil
}

// move is a change in one direction.
type move struct {
	*Change
	path     string
	from, to Entry
}

func (c *Change) move(undo bool) move {
	if undo {
		return move{c, string(c.Path), c.New, c.Old}
	}
	return move{c, string(c.Path), c.Old, c.New}
}

// complete makes a choice of changes one that can be made: with the folders
// that they need, and without the removal of folders that would not be empty.
func (s *Stage) complete(chosen []*Change, undo bool, eligible func(*Change) bool) []*Change {
	in := make(map[*Change]bool, len(chosen))
	for _, c := range chosen {
		in[c] = true
	}
	needed, kept := map[string]bool{}, map[string]bool{}
	for _, c := range slices.Backward(s.Changes) {
		m := c.move(undo)
		if !eligible(c) {
			kept[filepath.Dir(m.path)] = kept[filepath.Dir(m.path)] || c.Discarded && c.Old.exists()
			continue
		}
		in[c] = in[c] || needed[m.path] && !m.from.isDir()
		in[c] = in[c] && (!kept[m.path] || m.to.isDir())
		parent := filepath.Dir(m.path)
		needed[parent] = needed[parent] || in[c] && m.to.exists()
		kept[parent] = kept[parent] || !in[c] && m.from.exists()
	}
	return slices.DeleteFunc(slices.Clone(s.Changes), func(c *Change) bool { return !in[c] })
}
