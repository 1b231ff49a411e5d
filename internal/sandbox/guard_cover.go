package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/journal"
	"paddock/internal/plan"
)

// maxNewCovers keeps a sandbox from using up its mounts on names of its own
// making, which would leave none for the user's files.
const maxNewCovers = 2000

// coverSet is what has been mounted over the host's files. Only the guard's
// callbacks use it, and they come one at a time.
type coverSet struct {
	pinned, covered map[string]bool
	added           int
	// fixed has the covered files of a boundary that cannot cover again; nil is one reported.
	fixed map[string]os.FileInfo
}

func (c *coverSet) start(p *plan.Plan) {
	c.pinned, c.covered = map[string]bool{}, map[string]bool{}
	for _, step := range p.Covers {
		if step.Op == plan.Pin {
			c.pinned[step.Target] = true
		} else {
			c.covered[step.Target] = true
		}
	}
}

// watchGuarded watches the folders where the plan hides or protects a name.
func (s *Sandbox) watchGuarded(p *plan.Plan) {
	var dirs []string
	for _, guarded := range p.Guarded {
		dirs = append(dirs, filepath.Dir(guarded.Path))
	}
	if s.Project != s.Env.Dir || s.Stage {
		dirs = append(dirs, s.Project)
	}
	slices.Sort(dirs)
	s.guard.WatchFolders(slices.Compact(dirs))
}

// coverProtected makes a protected path read-only, unless a rule hides it.
func (s *Sandbox) coverProtected(path string) {
	steps := s.currentPlan().Cover(path, false)
	if steps == nil {
		for dir := filepath.Dir(path); dir != s.Env.Dir && fsutil.Within(dir, s.Env.Dir); dir = filepath.Dir(dir) {
			steps = slices.Insert(steps, 0, plan.Step{Op: plan.Pin, Target: dir, Optional: true, Why: "a protected file"})
		}
		steps = append(steps, plan.Step{Op: plan.Protect, Target: path, Optional: true, Why: "a protected file"})
	}
	s.mountCover(path, steps)
}

// coverByRule returns how to cover a new file that the policy hides or makes
// read-only, or nil.
func (s *Sandbox) coverByRule(path string, isDir bool) func() {
	steps := s.currentPlan().Cover(path, isDir)
	if steps == nil {
		return nil
	}
	last, c := steps[len(steps)-1], &s.guard.covers
	// The guard covers protected files itself, once it has judged them.
	if last.Op == plan.Protect && strings.HasPrefix(last.Why, "protected") {
		return nil
	}
	return func() {
		if info, err := os.Lstat(path); err != nil || last.Op != plan.Protect && info.Mode()&os.ModeSymlink != 0 {
			return
		}
		if s.partlyHidden(path) {
			return
		}
		planned := slices.ContainsFunc(s.currentPlan().Steps, func(step plan.Step) bool { return step.Target == path })
		if !c.covered[path] && !planned && !s.coversAreFixed() {
			if c.added++; c.added > maxNewCovers {
				s.warnf("more than %d new files match rules that hide or protect them; the rest are not covered in this run", maxNewCovers)
				return
			}
			c.covered[path] = true
			s.noteCovered(path, last)
		}
		s.mountCover(path, steps)
	}
}

func (s *Sandbox) noteCovered(path string, step plan.Step) {
	shown := s.Env.Tilde(path)
	if step.Op == plan.Protect {
		s.notef("%s has appeared, and is now read-only (%s)", shown, step.Why)
	} else if p := s.currentPlan(); p.HidesOnlyByName(path) {
		s.notef("%s has appeared, and is now hidden (%s); to show it: paddock allow %s", shown, step.Why, fault.ShellWord(shown))
	} else if remedy := p.Read(path).Remedy; remedy != "" {
		s.notef("%s has appeared, and is now hidden (%s); to allow it: %s", shown, step.Why, remedy)
	} else {
		s.notef("%s has appeared, and is now hidden (%s)", shown, step.Why)
	}
	s.record(journal.Event{Kind: journal.KindProtected, Decision: journal.Deny, Target: path, Rule: step.Why, Detail: "covered"})
}

// mountCover applies pins and a cover, given in that order. The cover goes on
// first: a process whose current folder is then pinned over still meets it.
func (s *Sandbox) mountCover(path string, steps []plan.Step) {
	if s.coversAreFixed() {
		s.reportUncovered(path, steps[len(steps)-1])
		return
	}
	ordered := []plan.Step{steps[len(steps)-1]}
	for _, pin := range slices.Backward(steps[:len(steps)-1]) {
		if !s.guard.covers.pinned[pin.Target] {
			s.guard.covers.pinned[pin.Target] = true
			ordered = append(ordered, pin)
		}
	}
	err := s.instance.Mount(ordered)
	if _, gone := os.Lstat(path); err != nil && gone == nil && s.ctx.Err() == nil {
		s.warnf("cannot cover %s again, so the sandbox can reach it: %v", s.Env.Tilde(path), err)
	}
}
