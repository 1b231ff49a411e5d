package sandbox

import (
	"io/fs"
	"os"

	"paddock/internal/boundary"
	"paddock/internal/journal"
	"paddock/internal/plan"
)

// coversAreFixed reports whether the boundary's mounts are those of its start for good.
func (s *Sandbox) coversAreFixed() bool {
	_, lacking := s.wall.Lacking(boundary.CoverAgain)
	return lacking
}

// noteFixedCovers remembers which files are about to be covered, where that
// cannot be done again.
func (s *Sandbox) noteFixedCovers() {
	if !s.coversAreFixed() {
		return
	}
	s.guard.covers.fixed = map[string]fs.FileInfo{}
	for _, step := range s.plan.Steps {
		if info, err := os.Lstat(step.Target); err == nil && step.Op != plan.Pin {
			s.guard.covers.fixed[step.Target] = info
		}
	}
}

// reportUncovered says, once, that a file which is not the one of the start is in
// reach.
func (s *Sandbox) reportUncovered(path string, cover plan.Step) {
	info, err := os.Lstat(path)
	fixed := s.guard.covers.fixed
	first, known := fixed[path]
	if err != nil || s.coveredByPath(cover) || known && (first == nil || os.SameFile(first, info)) {
		return
	}
	fixed[path] = nil
	s.warnf("%s is new or was replaced, and the %s boundary cannot cover it (%s): the sandbox can reach it until it is started again",
		s.Env.Tilde(path), s.wall.Name, cover.Why)
	s.record(journal.Event{Kind: journal.KindProtected, Decision: journal.Allow, Target: path, Rule: cover.Why, Detail: "not covered"})
}
