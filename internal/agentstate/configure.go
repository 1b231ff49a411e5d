package agentstate

import (
	"os"
	"path/filepath"

	"paddock/internal/fsutil"
	"paddock/internal/plan"
	"paddock/internal/profile"
)

// layWritable shows the host's own folder, and what the links in it lead to,
// for `paddock configure`.
func (s *State) layWritable(named string) {
	host := s.follow(named)
	if err := os.MkdirAll(host, 0o700); err != nil {
		s.unsaved(named, err)
		return
	}
	s.add(plan.Step{Op: plan.Bind, Source: host, Target: host})
	found, _ := os.ReadDir(host)
	for _, each := range found {
		link := filepath.Join(host, each.Name())
		target := fsutil.Resolve(link)
		info, err := os.Stat(target)
		if err != nil || fsutil.Within(target, host) || s.secret(target, host) || s.accessTo(target, target) != usual {
			continue
		}
		switch s.follow(link); {
		case s.shown(target):
		case info.IsDir():
			s.add(plan.Step{Op: plan.Bind, Source: target, Target: target})
		case info.Mode().IsRegular():
			// A mount of the one file would break saving by rename.
			s.add(plan.Step{Op: plan.Dir, Target: filepath.Dir(target)})
			s.copies = append(s.copies, s.newCopy(&profile.File{Whole: true}, target, target))
		}
	}
}
