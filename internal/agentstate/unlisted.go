package agentstate

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"paddock/internal/fsutil"
	"paddock/internal/plan"
	"paddock/internal/profile"
)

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
		case s.apart() && p.matches(s.rules.Databases, databaseOf(rel)):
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
	if s.secret(host, p.host) || host != named && s.accessTo(host, host) == denied {
		s.opts.Warn("%s is left out: it leads to %s, which is hidden", s.opts.Env.Tilde(named), s.opts.Env.Tilde(host))
		return
	}
	if host != named {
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
	} else if !s.secret(host, "") {
		s.add(plan.Step{Op: plan.Bind, Source: host, Target: host, ReadOnly: !s.opts.Configure, Optional: true})
	}
}
