package sandbox

import (
	"sync/atomic"

	"paddock/internal/plan"
	"paddock/internal/probe"
)

// FileOptions is what the user asked for about files.
type FileOptions struct {
	// Bare starts from the whole host, read-only, with the whole environment, and
	// hides nothing but paddock's own folders. Any start folder will do.
	Bare bool
}

type filesPart struct {
	// current is s.plan with the live grants.
	current atomic.Pointer[plan.Plan]
	// onChange is told of each plan that a live grant leads to.
	onChange func(*plan.Plan)
}

// currentPlan returns the plan in force, live grants included.
func (s *Sandbox) currentPlan() *plan.Plan { return s.files.current.Load() }

func (s *Sandbox) makePlan() error {
	p, host := s.Policy(), probe.NewHost()
	facts := &plan.Facts{User: s.Env, Project: s.Project, Name: s.Name, Features: s.features, Bare: s.Bare}
	host.Grants(p, facts)
	if err := host.Rest(p, facts, s.extras); err != nil {
		return err
	}
	made, err := plan.Make(p, facts, s.extras)
	if err != nil {
		return err
	}
	s.plan = made
	s.files.current.Store(made)
	for _, notice := range made.Notices {
		s.notef("%s", notice)
	}
	return nil
}

func (s *Sandbox) startFiles() error { return nil }
