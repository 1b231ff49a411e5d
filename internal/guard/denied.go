package guard

import (
	"fmt"
	"path/filepath"

	"paddock/internal/policy"
)

// denials are the user's denyWrite rules. A mount enforces them on what exists;
// a match that a sandbox creates is moved aside like a new protected file.
type denials struct {
	// folded has each of rules with its path folded.
	rules, folded []policy.PathRule
	// existing has the matches that were there at the start.
	existing map[string]bool
	// found has the others, each with its reason.
	found map[string]string
	since int64
}

// Deny has the guard enforce rules on the paths that are not in existing.
func (g *Guard) Deny(rules []policy.PathRule, existing []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.denials = denials{since: g.started - tick, existing: map[string]bool{}, found: map[string]string{}}
	for _, rule := range rules {
		g.denials.rules = append(g.denials.rules, underBothNames(rule)...)
	}
	for _, rule := range g.denials.rules {
		rule.Path = Fold(rule.Path)
		g.denials.folded = append(g.denials.folded, rule)
	}
	for _, path := range existing {
		g.denials.existing[path] = true
	}
}

// denied returns the reason that a rule covers path.
func (d *denials) denied(path string) (why string, ok bool) {
	for _, rule := range d.rules {
		if rule.Covers(path) {
			return fmt.Sprintf("%s %q", whyDenied, rule.Text), true
		}
	}
	return "", false
}

func (d *denials) deniedInAnySpelling(path string) (why string, ok bool) {
	if why, ok = d.denied(path); ok || len(d.folded) == 0 {
		return why, ok
	}
	why, ok = (&denials{rules: d.folded}).denied(Fold(path))
	return why + ", and a volume may ignore case", ok
}

// see takes a name from a listing or an event, and reports whether it is a new match.
func (d *denials) see(path string) bool {
	why, ok := d.denied(path)
	if !ok || d.existing[path] {
		return false
	}
	// The plan does not list a match that a wider rule hides or protects.
	if found := look(path); found.Born != 0 && found.Born < d.since && look(filepath.Dir(path)).changed < d.since {
		return false
	}
	if _, below := d.denied(filepath.Dir(path)); below {
		return false
	}
	d.found[path] = why
	return true
}
