package agentstate

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"paddock/internal/fsutil"
	"paddock/internal/plan"
	"paddock/internal/profile"
)

// maxSeed is the size up to which an unlisted file is copied in. An agent may
// fail on a read-only file of its own, but a copy costs memory.
const maxSeed = 256 << 10

// place is one of the agent's folders, rebuilt in scratch space.
type place struct {
	name string
	// path is as the agent names it; host and inside hold no link.
	path, host, inside string
	// entries says, by relative path, what the sandbox was given.
	entries map[string]entry
}

// entry is one name in a place. The zero entry is a mount, a link or a file
// with rules of its own: nothing to look at when the sandbox ends.
type entry struct {
	// folder is made anew inside, with entries of its own.
	folder bool
	// source is the host's file that is copied in, and stamp the copy's.
	source string
	stamp  stamp
}

// layFolder plans one of the profile's places.
func (s *State) layFolder(name string) {
	template := s.opts.Profile.Places[name]
	named, variable := profile.Expand(s.opts.Env, template)
	if variable != "" {
		s.Extras.Env[variable], _ = profile.Expand(s.opts.Env, "${"+variable+":-}")
	}
	host := fsutil.Resolve(named)
	_, err := os.Stat(host)
	if s.fileRule(name) != nil || err != nil && !s.uses(name) {
		return
	}
	switch access := s.accessTo(named, named); {
	case access == denied || access == granted:
		return
	case s.opts.Configure && access == usual:
		s.layWritable(named)
		return
	}
	// Where the host's folder shows through, it is the mount point.
	if err := os.MkdirAll(host, 0o700); err != nil {
		s.unsaved(named, err)
	}
	p := &place{name: name, path: named, host: host, entries: map[string]entry{}}
	p.inside = filepath.Join(s.follow(filepath.Dir(named)), filepath.Base(named))
	if s.shown(filepath.Dir(p.inside)) {
		p.inside = s.follow(p.inside)
	}
	if p.inside != host {
		s.protect(host)
	}
	s.places = append(s.places, p)
	if slices.Contains(s.rules.Private, name+"/") {
		s.layPrivate(p, ".")
		s.places = s.places[:len(s.places)-1]
		return
	}
	s.add(plan.Step{Op: plan.Scratch, Target: p.inside, Mode: 0o700})
	s.layListed(p)
	s.layUnlisted(p, ".")
}

// uses reports whether the profile has anything to keep in a place.
func (s *State) uses(name string) bool {
	within := func(path string) bool { return strings.HasPrefix(path, name+"/") }
	return slices.ContainsFunc(slices.Concat(s.rules.Shared, s.rules.Private), within) ||
		slices.ContainsFunc(s.rules.Files, func(file profile.File) bool { return within(file.Path) })
}

func (s *State) fileRule(path string) *profile.File {
	if i := slices.IndexFunc(s.rules.Files, func(file profile.File) bool { return file.Path == path }); i >= 0 {
		return &s.rules.Files[i]
	}
	return nil
}

// listed returns those of the profile's paths that lie in p, relative to it.
func (p *place) listed(paths []string) (relative []string) {
	for _, path := range paths {
		if rest, ok := strings.CutPrefix(path, p.name+"/"); ok {
			relative = append(relative, rest)
		}
	}
	return relative
}

func (p *place) matches(patterns []string, rel string) bool {
	return slices.ContainsFunc(p.listed(patterns), func(pattern string) bool {
		ok, _ := path.Match(pattern, rel)
		return ok
	})
}

func (s *State) layListed(p *place) {
	for _, file := range s.rules.Files {
		if rel, err := filepath.Rel(p.path, s.opts.Profile.Path(s.opts.Env, file.Path)); err == nil {
			p.entries[rel] = entry{}
		}
	}
	for _, rel := range p.listed(s.rules.Shared) {
		s.layShared(p, strings.TrimSuffix(rel, "/"), strings.HasSuffix(rel, "/"))
	}
	for _, rel := range p.listed(s.rules.Private) {
		s.layPrivate(p, strings.TrimSuffix(rel, "/"))
	}
	for _, rel := range p.listed(s.rules.Fetched) {
		rel = strings.TrimSuffix(rel, "/")
		if found, _ := os.ReadDir(filepath.Join(p.host, rel)); len(found) == 0 {
			s.layPrivate(p, rel)
		} else if s.accessTo(p.path, filepath.Join(p.path, rel)) == usual {
			s.layEntry(p, rel, true)
		}
	}
	for _, pattern := range p.listed(s.rules.Scratch) {
		if dir := filepath.Dir(pattern); dir != "." && s.accessTo(p.path, filepath.Join(p.path, dir)) == usual {
			s.add(plan.Step{Op: plan.Dir, Target: filepath.Join(p.inside, dir)})
			p.entries[dir] = entry{folder: true}
		}
	}
	for _, pattern := range p.listed(s.rules.Databases) {
		names := []string{pattern}
		if strings.Contains(pattern, "*") {
			names, _ = fs.Glob(os.DirFS(p.host), pattern)
		}
		for _, name := range names {
			s.layDatabase(p, name)
		}
	}
}

// mount shows source at a name in a place, and notes the folders above it.
func (s *State) mount(p *place, rel, source string, readOnly bool) {
	s.add(plan.Step{Op: plan.Bind, Source: source, Target: filepath.Join(p.inside, rel), ReadOnly: readOnly, Optional: readOnly})
	p.entries[rel] = entry{}
	for dir := filepath.Dir(rel); dir != "."; dir = filepath.Dir(dir) {
		if _, ok := p.entries[dir]; !ok {
			p.entries[dir] = entry{folder: true}
		}
	}
}

func (s *State) layShared(p *place, rel string, folder bool) {
	if s.accessTo(p.path, filepath.Join(p.path, rel)) != usual {
		return
	}
	host := fsutil.Resolve(filepath.Join(p.host, rel))
	create := touch
	if folder {
		create = func(dir string) error { return os.MkdirAll(dir, 0o700) }
	}
	if err := create(host); err != nil {
		s.unsaved(filepath.Join(p.path, rel), err)
		return
	}
	if folder {
		s.shared = append(s.shared, host)
	}
	s.mount(p, rel, host, false)
}

func (s *State) layPrivate(p *place, rel string) {
	if rel != "." && s.accessTo(p.path, filepath.Join(p.path, rel)) != usual {
		return
	}
	dir, err := s.store.folder(filepath.Join(p.name, rel))
	if outer, ok := p.entries[filepath.Dir(rel)]; ok && !outer.folder && err == nil {
		// Its mount point lies in a shared folder, so on the host.
		err = os.MkdirAll(filepath.Join(p.host, rel), 0o700)
	}
	if err != nil {
		s.unsaved(filepath.Join(p.path, rel), err)
		return
	}
	s.mount(p, rel, dir, false)
}

// touch makes sure of a regular file that can be written.
func touch(path string) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return f.Close()
}

// layUnlisted shows what else the host has in a folder of a place.
func (s *State) layUnlisted(p *place, dir string) {
	found, _ := os.ReadDir(filepath.Join(p.host, dir))
	for _, each := range found {
		rel := filepath.Join(dir, each.Name())
		known, listed := p.entries[rel]
		switch access := s.accessTo(p.path, filepath.Join(p.path, rel)); {
		case known.folder:
			s.layUnlisted(p, rel)
		case listed || p.matches(s.rules.Scratch, rel) || temporary(each.Name()):
		case access == denied || access == granted || filepath.Join(p.inside, rel) == s.opts.Project:
			p.entries[rel] = entry{}
		default:
			s.layEntry(p, rel, access == readOnly)
		}
	}
}

func (s *State) layEntry(p *place, rel string, readOnly bool) {
	named := filepath.Join(p.host, rel)
	host := fsutil.Resolve(named)
	info, err := os.Stat(host)
	if err != nil {
		return
	}
	if inner, ok := strings.CutPrefix(host, p.host+"/"); ok && host != named {
		// A program finds its libraries from where it really is.
		s.add(plan.Step{Op: plan.Link, Source: filepath.Join(p.inside, inner), Target: filepath.Join(p.inside, rel)})
		p.entries[rel] = entry{}
		return
	}
	if host != named {
		if s.secret(host) || s.accessTo(host, host) == denied {
			s.opts.Warn("%s is left out: it leads to %s, which is hidden", s.opts.Env.Tilde(named), s.opts.Env.Tilde(host))
			return
		}
		s.protect(host)
	}
	switch {
	case info.IsDir() && !readOnly && !strings.Contains(rel, "/") && linksOut(host, p.host):
		// The links in a folder of skills or commands would lead nowhere.
		s.add(plan.Step{Op: plan.Dir, Target: filepath.Join(p.inside, rel)})
		p.entries[rel] = entry{folder: true}
		s.layUnlisted(p, rel)
	case info.Mode().IsRegular() && info.Size() <= maxSeed && !readOnly:
		p.entries[rel] = entry{source: host}
	case info.IsDir() || info.Mode().IsRegular():
		s.mount(p, rel, host, true)
	}
}

// linksOut reports whether a link in dir leads out of both dir and root.
func linksOut(dir, root string) bool {
	found, _ := os.ReadDir(dir)
	return slices.ContainsFunc(found, func(each fs.DirEntry) bool {
		if each.Type() != fs.ModeSymlink {
			return false
		}
		target := fsutil.Resolve(filepath.Join(dir, each.Name()))
		return !fsutil.Within(target, dir) && !fsutil.Within(target, root)
	})
}

// temporary reports whether a name is a lock or a file on its way to a rename.
// Another process's would only get in the way inside.
func temporary(name string) bool {
	return strings.HasSuffix(name, ".lock") && name != "bun.lock" || strings.Contains(name[1:], ".tmp") ||
		strings.HasSuffix(name, "-journal")
}

// layReadable shows a folder that several agents load from.
func (s *State) layReadable(template string) {
	named, _ := profile.Expand(s.opts.Env, template)
	if _, err := os.Stat(named); err != nil || s.accessTo(named, named) == denied || s.accessTo(named, named) == granted {
		return
	}
	if host := s.follow(named); s.shown(host) {
		s.protect(host)
	} else if !s.secret(host) {
		s.add(plan.Step{Op: plan.Bind, Source: host, Target: host, ReadOnly: !s.opts.Configure, Optional: true})
	}
}
