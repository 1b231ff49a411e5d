package sandbox

import (
	"slices"

	"paddock/internal/boundary"
	"paddock/internal/plan"
	"paddock/internal/policy"
)

// buildByPath builds a sandbox whose own files are not where the plan has them.
func (s *Sandbox) buildByPath(wall boundary.ByPath) error {
	wall.Foresee(s.plan, s.Configure)
	if err := s.instance.Build(s.plan.Layout); err != nil {
		return err
	}
	s.plan.Env = wall.Env(s.plan.Env)
	return nil
}

// planPath returns the plan's name for a path that a command uses, and whether
// it is one of scratch space under another name.
func (s *Sandbox) planPath(file string) (name string, own bool) {
	wall, ok := s.instance.(boundary.ByPath)
	if !ok {
		return file, false
	}
	name = wall.Inside(file)
	return name, name != file && s.currentPlan().Private(name)
}

// coveredByPath reports whether a cover holds without being applied again.
func (s *Sandbox) coveredByPath(cover plan.Step) bool {
	wall, ok := s.instance.(boundary.ByPath)
	return ok && wall.Holds(cover)
}

// sharesLoopback reports whether ports are opened by the boundary, once, rather
// than led across the wall.
func (s *Sandbox) sharesLoopback() bool {
	_, lacking := s.wall.Lacking(boundary.OwnLoopback)
	return lacking
}

// checkSharedPorts fails if the policy in force has other host ports than those of the start.
func (s *Sandbox) checkSharedPorts(p *policy.Policy) error {
	first, _ := s.files.policy.LoopbackPorts()
	if now, every := p.LoopbackPorts(); every || !slices.Equal(now, first) {
		return s.wall.Require(boundary.OwnLoopback, "a change of the host's ports during a run")
	}
	return nil
}
