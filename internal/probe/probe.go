// Package probe collects the facts about the host that a plan is made from. It
// changes nothing and runs nothing.
//
// What it reports may have been arranged by an earlier sandbox, and may change
// at once. So it says which links it followed, and leaves the judging to the plan.
package probe

import (
	"math"
	"os"
	"path"
	"slices"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/plan"
	"paddock/internal/policy"
)

// Grants looks up the policy's allow lists. It comes first, because what a
// sandbox can write to decides which other links can be trusted.
func (h *Host) Grants(p *policy.Policy, f *plan.Facts) {
	f.Nodes = make(map[string]plan.Node, 256)
	rules := granted(p)
	h.lookUpRules(f, rules)
	f.Globs = h.globs(rules, &globber{worth: func(dir string) bool { return dir != "/proc" }})
}

// Rest fills in all that Grants left.
func (h *Host) Rest(p *policy.Policy, f *plan.Facts, extras plan.Extras) (err error) {
	if f.Mounts, err = mounts(); err != nil {
		return fault.Wrap(err, "cannot list the host's mounts", "mount /proc")
	}
	f.Hostname, _ = os.Hostname()
	h.lookUp(f, plan.Names(f.User)...)
	if f.Features.Seatbelt {
		h.lookUp(f, plan.MacNames(f.User)...)
	}
	h.lookUp(f, extras.Tools...)
	h.lookUp(f, f.User.Get("SSH_AUTH_SOCK"))
	for _, step := range extras.Steps {
		if !fsutil.Within(step.Target, plan.RunDir) {
			h.lookUp(f, step.Target)
		}
	}
	for _, protected := range extras.Protected {
		h.lookUp(f, protected.Path)
	}
	if len(p.Process.DenyExec)+len(p.Process.AllowExec) > 0 {
		if err := h.programs(p.Process, f); err != nil {
			return err
		}
	}
	shown := shownFolders(p, f, extras)
	guarded := h.lookUp(f, extras.Hidden...)
	if !f.Bare {
		credentials := h.lookUp(f, slices.Concat(plan.Credentials(f.User), extras.Credentials)...)
		f.Secrets = append(h.linkedSecrets(credentials), h.systemSecrets(f.User.UID)...)
		f.EnvFiles = h.envFiles(plan.EnvRoots(p, f))
		guarded = slices.Concat(guarded, credentials, f.Secrets, f.EnvFiles)
	}
	h.denials(p, f, shown, guarded)
	if !f.Features.ClosesSockets() || p.Process.AllowNested.Value {
		f.Sockets = h.sockets(append(plan.EnvRoots(p, f), f.Project))
	}
	if slices.Contains(shown, "/") {
		h.Spread(f, "/")
	}
	if !f.Bare && slices.ContainsFunc(grantedFolders(p, f), func(root string) bool { return fsutil.Within(f.User.Home, root) }) {
		h.Spread(f, f.User.Home)
	}
	return nil
}

// Spread has a folder shown entry by entry, so that what is mounted in it stays.
func (h *Host) Spread(f *plan.Facts, dir string) {
	if f.Listings == nil {
		f.Listings = map[string][]plan.Node{}
	}
	var nodes []plan.Node
	for _, e := range List(dir, math.MaxInt) {
		nodes = append(nodes, h.Node(join(dir, e.Name)))
	}
	f.Listings[dir] = nodes
}

// denials looks up the policy's deny lists, and the hard links of all that is guarded.
func (h *Host) denials(p *policy.Policy, f *plan.Facts, shown []string, guarded []plan.Node) {
	rules := slices.Concat(p.Filesystem.DenyRead, p.Filesystem.DenyWrite)
	denied := h.lookUpRules(f, rules)
	// What lies outside every shown folder needs no cover, so no search either.
	inSight := func(dir string) bool {
		return !kernels(dir) && slices.ContainsFunc(shown, func(root string) bool { return fsutil.Within(dir, root) || fsutil.Within(root, dir) })
	}
	for pattern, matches := range h.globs(rules, &globber{worth: inSight, failClosed: true}) {
		f.Globs[pattern] = matches
		denied = append(denied, matches.Nodes...)
	}
	roots := plan.EnvRoots(p, f)
	if f.Bare {
		roots = plan.Writable(p, f)
	}
	var programs []plan.Node
	for _, entry := range p.Process.DenyExec {
		programs = append(programs, f.Programs[entry.Value]...)
	}
	var folders []string
	for _, n := range denied {
		if n.Kind == plan.Folder && !fsutil.Within(f.User.Home, n.Path) {
			folders = append(folders, n.Path)
		}
	}
	f.Twins = h.twins(append(guarded, denied...), folders, roots)
	// A program's other names are usually beside it, which spares a search of /usr.
	var near []string
	for _, n := range programs {
		near = append(near, path.Dir(n.Path))
	}
	for program, names := range h.twins(programs, nil, slices.Concat(near, helperDirs, roots, shown)) {
		f.Twins[program] = append(f.Twins[program], names...)
	}
}

func granted(p *policy.Policy) []policy.PathRule {
	return slices.Concat(p.Filesystem.AllowRead, p.Filesystem.AllowWrite, p.Filesystem.AllowDevices, p.Network.AllowUnixSockets)
}

// grantedFolders lists where the policy's grants lead.
func grantedFolders(p *policy.Policy, f *plan.Facts) (dirs []string) {
	writable := plan.Writable(p, f)
	for _, r := range granted(p) {
		nodes := f.Globs[r.Path].Nodes
		if !r.Glob {
			nodes = []plan.Node{f.Nodes[r.Path]}
		}
		for _, n := range nodes {
			if _, planted := plan.Planted(n, writable); !planted {
				dirs = append(dirs, n.Path)
			}
		}
	}
	return dirs
}

// shownFolders lists the tops of all that the sandbox may see of the host.
func shownFolders(p *policy.Policy, f *plan.Facts, extras plan.Extras) []string {
	if f.Bare {
		return []string{"/"}
	}
	shown := append(grantedFolders(p, f), f.Project)
	for _, name := range slices.Concat(extras.Tools, plan.SystemPaths) {
		if n := f.Nodes[name]; n.Kind != plan.Missing {
			shown = append(shown, n.Path)
		}
	}
	for _, step := range extras.Steps {
		if step.Source == step.Target {
			shown = append(shown, step.Source)
		}
	}
	return shown
}

// lookUp records where names lead, and returns those that exist.
func (h *Host) lookUp(f *plan.Facts, names ...string) []plan.Node {
	var nodes []plan.Node
	for _, name := range names {
		if path.IsAbs(name) {
			if f.Nodes[name] = h.Node(name); f.Nodes[name].Kind != plan.Missing {
				nodes = append(nodes, f.Nodes[name])
			}
		}
	}
	return nodes
}

func (h *Host) lookUpRules(f *plan.Facts, rules []policy.PathRule) []plan.Node {
	var nodes []plan.Node
	for _, r := range rules {
		if !r.Glob {
			nodes = append(nodes, h.lookUp(f, r.Path)...)
		}
	}
	return nodes
}
