package agentstate

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"paddock/internal/kernel"
)

// maxLook bounds how many of a folder's names are looked at for the report.
const maxLook = 1000

// seed copies in the small files that have no rule of their own.
func (p *place) seed(root *os.Root) error {
	for rel, e := range p.entries {
		if e.note != "" {
			var err error
			if e.stamp, err = createIn(root, rel, bytes.NewReader(e.withNote()), 0o600); err != nil {
				return err
			}
			p.entries[rel] = e
		}
		if e.source == "" || e.note != "" {
			continue
		}
		source, err := os.Open(e.source)
		if err != nil {
			continue // the agent could not have read it either
		}
		info, err := source.Stat()
		if err == nil {
			e.stamp, err = createIn(root, rel, io.LimitReader(source, 2*maxSeed), info.Mode().Perm())
		}
		if _ = source.Close(); err != nil {
			return err
		}
		p.entries[rel] = e
	}
	return nil
}

// leftovers lists the files that the sandbox made or changed in a place, and
// that no rule carries out.
func (s *State) leftovers(p *place) (held []Held) {
	root := s.roots[p.inside]
	var visit func(dir string)
	visit = func(dir string) {
		for _, each := range listIn(root, dir, maxLook) {
			rel := filepath.Join(dir, each.Name())
			e, known := p.entries[rel]
			database := databaseOf(rel)
			switch {
			case e.folder:
				visit(rel)
			case known && (e.source == "" || unchanged(root, rel, e)):
			case !known && p.matches(s.rules.Databases, database) && s.accessTo(p.path, filepath.Join(p.path, database)) == usual:
				if rel != database {
					continue
				}
				if err := s.adoptDatabase(p, root, rel); err != nil {
					s.unsaved(filepath.Join(p.path, rel), err)
				}
			case temporary(each.Name()) || p.matches(s.rules.Scratch, rel) || p.matches(s.rules.Quiet, rel):
			case !each.IsDir() || holdsFiles(root, rel, 3):
				held = append(held, Held{Path: filepath.Join(p.path, rel)})
			}
		}
	}
	visit(".")
	return held
}

func unchanged(root *os.Root, rel string, e entry) bool {
	if stampOf(root.Lstat(rel)) == e.stamp {
		return true
	}
	now, err := readIn(root, rel)
	return err == nil && bytes.Equal(now, e.withNote())
}

// holdsFiles reports whether a folder is more than empty folders, which agents
// make at every start. One too large to tell counts as holding some.
func holdsFiles(root *os.Root, dir string, depth int) bool {
	const few = 8
	found := listIn(root, dir, few)
	return len(found) == few || slices.ContainsFunc(found, func(each fs.DirEntry) bool {
		return !each.IsDir() || depth == 0 || holdsFiles(root, filepath.Join(dir, each.Name()), depth-1)
	})
}

// listIn lists up to limit names in order, or all if limit is negative.
func listIn(root *os.Root, dir string, limit int) []fs.DirEntry {
	f, err := root.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	found, _ := f.ReadDir(limit)
	slices.SortFunc(found, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return found
}

// removeNewLinks clears a shared folder of links out of it that were made during
// the run. The agent on the host would read or write a record through one.
func (s *State) removeNewLinks(dir string) {
	const maxDepth = 32
	var visit func(root *os.Root, path string, depth int)
	visit = func(root *os.Root, path string, depth int) {
		defer root.Close()
		for _, each := range listIn(root, ".", -1) {
			name := each.Name()
			switch {
			case each.IsDir() && depth < maxDepth:
				if child, err := openOwn(root, name); err == nil {
					visit(child, filepath.Join(path, name), depth+1)
				}
			case each.Type() == fs.ModeSymlink:
				info, err := root.Lstat(name)
				target, _ := root.Readlink(name)
				stays := !filepath.IsAbs(target) && !slices.Contains(strings.Split(target, "/"), "..")
				if err == nil && !stays && !kernel.ChangedAt(info).Before(s.began) && root.Remove(name) == nil {
					s.opts.Warn("removed a new link to %s from %s's records: %s", target, s.opts.Profile.Name, s.opts.Env.Tilde(filepath.Join(path, name)))
				}
			}
		}
	}
	if parent, err := os.OpenRoot(filepath.Dir(dir)); err == nil {
		defer parent.Close()
		if root, err := openOwn(parent, filepath.Base(dir)); err == nil {
			visit(root, dir, 0)
		}
	}
}

// openOwn opens a folder, giving back the owner's rights if a sandbox took them
// in order to hide or fix what is in it.
func openOwn(parent *os.Root, name string) (*os.Root, error) {
	if info, err := parent.Lstat(name); err == nil && info.IsDir() && info.Mode().Perm()&0o700 != 0o700 {
		_ = parent.Chmod(name, info.Mode().Perm()|0o700)
	}
	return parent.OpenRoot(name)
}
