package sandbox

import (
	"paddock/internal/fsutil"
	"paddock/internal/policy"
)

func (g Grant) pathRule() policy.PathRule { return policy.LiteralPath(g.Path, grantOrigin()) }

func (s *Sandbox) grantPath(g *liveGrant) (err error) {
	if g.undo, err = s.showPath(g.pathRule(), g.Write); err != nil {
		return err
	}
	g.resolved = fsutil.Resolve(g.Path)
	s.grants.live = append(s.grants.live, g)
	s.storePolicy()
	return nil
}

// revokePath takes away the grants of path and of all below it, by the names
// that they were given under or by where those led.
func (s *Sandbox) revokePath(path string) (notes []string, err error) {
	resolved := fsutil.Resolve(path)
	granted, err := s.withdrawAll(func(g *liveGrant) bool {
		return g.Path != "" && (fsutil.Within(g.Path, path) || fsutil.Within(g.resolved, resolved))
	})
	if !granted {
		return nil, s.notGranted(path)
	}
	if decision := s.currentPlan().Read(resolved); decision.Allow {
		notes = append(notes, "it can still be read: "+decision.Reason())
	}
	return notes, err
}
