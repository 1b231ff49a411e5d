package agentstate

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"paddock/internal/fault"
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
	// note follows the source's text, which may then be missing.
	note string
}

// layFolder plans one of the profile's places.
func (s *State) layFolder(name string) error {
	template := s.opts.Profile.Places[name]
	named, variable := profile.Expand(s.opts.Env, template)
	if variable != "" {
		s.Extras.Env[variable], _ = profile.Expand(s.opts.Env, "${"+variable+":-}")
	}
	host := fsutil.Resolve(named)
	_, err := os.Stat(host)
	if s.fileRule(name) != nil || err != nil && !s.uses(name) {
		return nil
	}
	if fsutil.Within(s.opts.Env.Home, host) {
		return fault.New(fmt.Sprintf("%s's folder is %s, which holds all of home", s.opts.Profile.Name, host),
			"give it a folder of its own in "+cmp.Or(variable, s.opts.Env.Tilde(named)))
	}
	switch access := s.accessTo(named, named); {
	case access == denied || access == granted:
		return nil
	case host == s.opts.Env.Dir:
		return fault.New(fmt.Sprintf("the start folder is %s's own, whose settings a run cannot change", s.opts.Profile.Name),
			fmt.Sprintf("start in a project, use `paddock configure %s --`, or add --allow-write . to lift that", s.opts.Profile.Name))
	case s.opts.Configure && access == usual:
		s.layWritable(named)
		return nil
	}
	// Where the host's folder shows through, it is the mount point.
	if err := s.mkdir(host); err != nil {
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
		return nil
	}
	s.add(plan.Step{Op: plan.Scratch, Target: p.inside, Mode: 0o700,
		Why: s.opts.Profile.Name + " has a copy of its state, of which only records and harmless settings are saved"})
	s.layListed(p)
	s.layInstructions(p)
	s.layUnlisted(p, ".")
	return nil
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
	if err := s.mkdir(s.recordsOf(p)); err != nil {
		s.unsaved(p.path, err)
	}
	for _, rel := range p.listed(s.rules.Shared) {
		s.layShared(p, strings.TrimSuffix(rel, "/"), strings.HasSuffix(rel, "/"))
	}
	for _, rel := range p.listed(s.rules.Private) {
		s.layPrivate(p, strings.TrimSuffix(rel, "/"))
	}
	for _, rel := range p.listed(s.rules.Fetched) {
		rel = strings.TrimSuffix(rel, "/")
		if _, shared := p.entries[filepath.Dir(rel)]; shared && s.apart() {
			s.mountPoint(filepath.Join(s.recordsOf(p), flat(filepath.Dir(rel))), filepath.Base(rel))
		}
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
			names, _ = fs.Glob(os.DirFS(s.recordsOf(p)), pattern)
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
	apart := s.apart() && !slices.Contains(p.listed(s.rules.Common), rel+"/")
	if apart {
		host = filepath.Join(s.recordsOf(p), flat(rel))
	}
	create := touch
	if folder || s.opts.DryRun {
		create = s.mkdir
	}
	if err := create(host); err != nil {
		s.unsaved(filepath.Join(p.path, rel), err)
		return
	}
	if folder {
		s.shared = append(s.shared, host)
	}
	s.mount(p, rel, host, false)
	if apart && folder {
		s.layOwnRecords(p, rel, host)
	}
}

func (s *State) layPrivate(p *place, rel string) {
	if rel != "." && s.accessTo(p.path, filepath.Join(p.path, rel)) != usual {
		return
	}
	dir := s.store.folder(filepath.Join(p.name, rel))
	err := s.mkdir(dir)
	if outer, ok := p.entries[filepath.Dir(rel)]; ok && !outer.folder && err == nil {
		// Its mount point lies in a shared folder, so on the host.
		err = s.mkdir(filepath.Join(p.host, rel))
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
