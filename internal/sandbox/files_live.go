package sandbox

import (
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"

	"paddock/internal/boundary"
	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/plan"
	"paddock/internal/policy"
	"paddock/internal/probe"
)

// shownPath is a live grant of a file or a folder.
type shownPath struct {
	rule      policy.PathRule
	write     bool
	protected []plan.Protected
}

// showPath mounts a path in the running sandbox, with the hidden and protected
// files in it covered. It needs no help from s.Policy.
func (s *Sandbox) showPath(rule policy.PathRule, write bool) (undo func() error, err error) {
	if err := s.wall.Require(boundary.LiveFolders, "a grant of "+s.Env.Tilde(rule.Path)); err != nil {
		return nil, err
	}
	s.files.showing.Lock()
	defer s.files.showing.Unlock()
	if rule, err = s.checkShown(rule, write); err != nil {
		return nil, err
	}
	grant := &shownPath{rule: rule, write: write}
	if write {
		if grant.protected, err = s.guardFolder(rule.Path); err != nil {
			return nil, err
		}
	}
	withdraw := func() error {
		s.files.shown = slices.DeleteFunc(s.files.shown, func(other *shownPath) bool { return other == grant })
		return s.remount(grant)
	}
	s.files.shown = append(s.files.shown, grant)
	if err := s.remount(grant); err != nil {
		return nil, errors.Join(err, withdraw())
	}
	return func() error {
		s.files.showing.Lock()
		defer s.files.showing.Unlock()
		if s.ctx.Err() != nil {
			return nil //nolint:nilerr // the mounts have gone with the sandbox
		}
		return withdraw()
	}, nil
}

// checkShown returns the rule with its links followed, once and for all.
func (s *Sandbox) checkShown(rule policy.PathRule, write bool) (policy.PathRule, error) {
	if rule.Glob {
		return rule, fault.New(fmt.Sprintf("%q is a glob, which cannot be granted to a running sandbox", rule.Text), "name the folder")
	}
	host := probe.NewHost()
	n := host.Node(rule.Path)
	writable := plan.Writable(s.files.policy, s.newFacts(host, s.files.policy))
	for _, other := range s.files.shown {
		if other.write {
			writable = append(writable, other.rule.Path)
		}
	}
	name := s.Env.Tilde(n.Path)
	if hop, planted := plan.Planted(plan.Node{Via: n.Via}, writable); planted {
		return rule, fault.New(fmt.Sprintf("%s is a link that the sandbox could have made", s.Env.Tilde(hop.Path)),
			"if you mean its target, name that: "+fault.ShellWord(name))
	}
	if n.Kind != plan.Folder && n.Kind != plan.Regular {
		return rule, fault.New(name+" is not a file or a folder that exists", "make it first; a socket or a device can only be granted at the start")
	}
	if at := slices.IndexFunc(s.plan.Steps, func(step plan.Step) bool {
		return step.Op == plan.Hide && step.Target != n.Path && fsutil.Within(n.Path, step.Target)
	}); at >= 0 {
		return rule, fault.New(fmt.Sprintf("%s lies in %s, which is covered as a whole", name, s.Env.Tilde(s.plan.Steps[at].Target)),
			"start again with the grant as a flag")
	}
	holdsOwn := slices.ContainsFunc(s.plan.Steps, func(step plan.Step) bool {
		own := step.Op == plan.Overlay || isOwnSpace(step)
		return own && fsutil.Within(step.Target, n.Path) && (write || step.Target != s.Env.Home)
	})
	if holdsOwn || (write && n.Path != s.Env.Dir && fsutil.Within(s.Env.Dir, n.Path)) {
		return rule, fault.New(name+" holds the sandbox's start folder, home or /tmp, which cannot be replaced while it runs",
			"grant a folder beside those, or start again with the grant as a flag")
	}
	rule.Path, rule.Origin.Layer = n.Path, policy.LayerGrant
	return rule, nil
}

// remount brings the live mounts in line with s.files.shown, which changed has just joined or left.
func (s *Sandbox) remount(changed *shownPath) error {
	made, err := s.livePlan()
	if err != nil {
		// With no plan to go by, nothing that was granted may stay.
		return errors.Join(err, s.swapMounts(nil, s.plan))
	}
	if slices.Contains(s.files.shown, changed) {
		d := made.Read(changed.rule.Path)
		if changed.write {
			d = made.Write(changed.rule.Path)
		}
		if !d.Allow {
			return fault.New(fmt.Sprintf("%s cannot be granted: %s", s.Env.Tilde(changed.rule.Path), d.Reason()), d.Remedy)
		}
	}
	trees := s.liveTrees(made)
	for i, tree := range trees {
		// Files have come and gone since a tree was mounted. Unless the change is
		// about that tree, it is no reason to pull it from under the processes in it.
		at := slices.IndexFunc(s.files.mounted, func(old []plan.Step) bool { return reflect.DeepEqual(old[0], tree[0]) })
		if top := tree[0].Target; at >= 0 && !fsutil.Within(changed.rule.Path, top) && !fsutil.Within(top, changed.rule.Path) {
			trees[i] = s.files.mounted[at]
		}
	}
	return s.swapMounts(trees, made)
}

func (s *Sandbox) livePlan() (*plan.Plan, error) {
	if len(s.files.shown) == 0 {
		return s.plan, nil
	}
	p, extras := *s.files.policy, s.files.extras
	for _, grant := range s.files.shown {
		list := &p.Filesystem.AllowRead
		if grant.write {
			list = &p.Filesystem.AllowWrite
		}
		*list = append(slices.Clip(*list), grant.rule)
		extras.Protected = slices.Concat(extras.Protected, grant.protected)
	}
	host := probe.NewHost()
	facts := s.newFacts(host, &p)
	if err := host.Rest(&p, facts, extras); err != nil {
		return nil, err
	}
	for _, grant := range s.files.shown {
		// A mount over a folder would bury those that are in it already, and
		// with them the covers that processes inside are still working under.
		for _, step := range s.plan.Steps {
			for dir := filepath.Dir(step.Target); !grant.write && step.Op != plan.Dir && fsutil.Within(dir, grant.rule.Path) && dir != "/"; dir = filepath.Dir(dir) {
				if _, done := facts.Listings[dir]; !done && !s.plan.Read(dir).Allow {
					host.Spread(facts, dir)
				}
			}
		}
	}
	return plan.Make(&p, facts, extras)
}

// liveTrees returns the steps that a plan has for the live grants: each Bind
// that the sandbox did not start with, together with all that lies below it.
func (s *Sandbox) liveTrees(made *plan.Plan) (trees [][]plan.Step) {
	for _, step := range made.Steps {
		at := slices.IndexFunc(trees, func(tree []plan.Step) bool { return fsutil.Within(step.Target, tree[0].Target) })
		switch {
		case at >= 0:
			trees[at] = append(trees[at], step)
		case step.Op != plan.Bind || slices.ContainsFunc(s.plan.Steps, func(old plan.Step) bool {
			return old.Op == plan.Bind && old.Target == step.Target && old.ReadOnly == step.ReadOnly
		}):
		case slices.ContainsFunc(s.files.shown, func(grant *shownPath) bool { return fsutil.Within(step.Target, grant.rule.Path) }):
			trees = append(trees, []plan.Step{step})
		}
	}
	// A grant of a file that was covered leaves no step: it only takes one away.
	for _, grant := range s.files.shown {
		file := grant.rule.Path
		gains := made.Read(file).Allow != s.plan.Read(file).Allow || made.Write(file).Allow != s.plan.Write(file).Allow
		gains = gains && slices.ContainsFunc(s.plan.Guarded, func(g plan.Guarded) bool { return fsutil.Within(file, g.Path) })
		// A .env file may have appeared, and been covered, since the start.
		if (gains || s.plan.HidesOnlyByName(file)) && !slices.ContainsFunc(trees, func(tree []plan.Step) bool {
			return fsutil.Within(file, tree[0].Target) || fsutil.Within(tree[0].Target, file)
		}) {
			tree := []plan.Step{{Op: plan.Bind, Source: file, Target: file, ReadOnly: !made.Write(file).Allow,
				NoExec: len(s.files.policy.Process.AllowExec) > 0, Why: grant.rule.Text}}
			for _, step := range made.Steps {
				if fsutil.Within(step.Target, file) {
					tree = append(tree, step)
				}
			}
			trees = append(trees, tree)
		}
	}
	return trees
}

// swapMounts leaves just trees mounted, touching none that stays the same.
func (s *Sandbox) swapMounts(trees [][]plan.Step, made *plan.Plan) (err error) {
	// First, so that the guard covers whatever the host replaces from here on.
	s.files.current.Store(made)
	has := func(list [][]plan.Step, tree []plan.Step) bool {
		return slices.ContainsFunc(list, func(other []plan.Step) bool { return reflect.DeepEqual(other, tree) })
	}
	s.files.mounted = slices.DeleteFunc(s.files.mounted, func(tree []plan.Step) bool {
		if has(trees, tree) {
			return false
		}
		if failure := s.unmountGrant(tree[0].Target, made); failure != nil {
			// Access that cannot be taken back must not outlive its grant.
			s.end(fault.Wrap(failure, "cannot take back "+s.Env.Tilde(tree[0].Target), "start the sandbox again"))
			err = errors.Join(err, failure)
		}
		return true
	})
	for _, tree := range trees {
		if err == nil && !has(s.files.mounted, tree) {
			s.holdMountPoint(tree[0].Target)
			if err = s.instance.Mount(tree); err == nil {
				s.files.mounted = append(s.files.mounted, tree)
			}
		}
	}
	if s.files.onChange != nil {
		s.files.onChange(made)
	}
	return err
}
