package agentstate

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"paddock/internal/fsutil"
	"paddock/internal/plan"
	"paddock/internal/policy"
)

// access is what the user's own rules say about a part of the agent's state.
type access int

const (
	usual access = iota
	// granted is named by allowWrite, so the plan shows the host's own.
	granted
	readOnly
	denied
)

// accessTo judges path, which lies in the place at root. A rule wider than the
// place neither opens nor hides it, but for the machine's own denials.
func (s *State) accessTo(root, path string) access {
	rules := s.opts.Policy.Filesystem
	resolved, resolvedRoot := fsutil.Resolve(path), fsutil.Resolve(root)
	covers := func(rule policy.PathRule) bool { return rule.Covers(path) || rule.Covers(resolved) }
	names := func(rule policy.PathRule) bool {
		return covers(rule) && (fsutil.Within(rule.Base(), root) || fsutil.Within(rule.Base(), resolvedRoot))
	}
	hides := func(rule policy.PathRule) bool {
		return names(rule) || covers(rule) && (rule.Origin.Layer == policy.LayerSystem || !rule.Covers(filepath.Dir(root)))
	}
	switch {
	case slices.ContainsFunc(rules.DenyRead, hides):
		return denied
	case slices.ContainsFunc(rules.DenyWrite, covers):
		return readOnly
	case slices.ContainsFunc(rules.AllowWrite, names):
		return granted
	}
	return usual
}

// shown reports whether the sandbox sees the host's own folder at a resolved path.
func (s *State) shown(path string) bool {
	rules := s.opts.Policy.Filesystem
	covers := func(rule policy.PathRule) bool {
		return rule.Covers(path) || !rule.Glob && fsutil.Within(path, fsutil.Resolve(rule.Path))
	}
	return fsutil.Within(path, s.opts.Project) ||
		slices.ContainsFunc(rules.AllowRead, covers) || slices.ContainsFunc(rules.AllowWrite, covers) ||
		slices.ContainsFunc(s.Extras.Steps, func(step plan.Step) bool {
			return step.Op == plan.Bind && fsutil.Within(path, step.Target)
		})
}

// secret reports whether showing a resolved path would show a credential. One
// that holds the whole place at root does not count: the user put it there.
func (s *State) secret(path, root string) bool {
	return fsutil.Within(s.opts.Env.Home, path) || slices.ContainsFunc(s.opts.Secrets, func(secret string) bool {
		return fsutil.Within(path, secret) && !fsutil.Within(root, secret) || fsutil.Within(secret, path)
	})
}

// follow resolves a path, and repeats inside each link on the way, so that the
// path leads to the same place there.
func (s *State) follow(path string) string {
	const maxLinks = 40
	resolved, rest, links := "/", strings.Split(path, "/"), 0
	for len(rest) > 0 {
		next := filepath.Join(resolved, rest[0])
		rest = rest[1:]
		text, err := os.Readlink(next)
		if links++; err != nil || links > maxLinks {
			resolved, links = next, links-1
			continue
		}
		if !s.shown(resolved) {
			s.add(plan.Step{Op: plan.Link, Source: text, Target: next})
		}
		if filepath.IsAbs(text) {
			resolved = "/"
		}
		rest = append(strings.Split(text, "/"), rest...)
	}
	return resolved
}

// add appends a step, unless its target already has one.
func (s *State) add(step plan.Step) {
	if !slices.ContainsFunc(s.Extras.Steps, func(other plan.Step) bool { return other.Target == step.Target }) {
		step.Why = cmp.Or(step.Why, s.opts.Profile.Name+"'s state")
		s.Extras.Steps = append(s.Extras.Steps, step)
	}
}

// protect keeps the sandbox from changing a host file of the agent's by another
// way in, as when it is linked from a dotfiles repository that is the project.
func (s *State) protect(host string) {
	if _, err := os.Lstat(host); err == nil && s.shown(host) {
		s.Extras.Protected = append(s.Extras.Protected, plan.Protected{Path: host, Why: s.opts.Profile.Name + " loads it"})
	}
}
