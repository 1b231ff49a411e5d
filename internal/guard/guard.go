// Package guard keeps a sandbox from leaving behind anything that the host would
// run unread: git's hooks and configuration, editors' tasks, agents' settings.
//
// What exists at the start is the user's, and is listed for read-only mounts.
// No mount can refuse a name that does not exist yet, so what appears later is
// judged, and moved aside if it would run: when it is seen, again once all inside
// is dead, and after a crash at the next start. Until then it is on the disk.
package guard

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/gitrepo"
	"paddock/internal/plan"
	"paddock/internal/policy"
	"paddock/internal/userenv"
)

// Options is what a Guard works from.
type Options struct {
	Env userenv.Env
	// Repo is the project's repository, if it has one.
	Repo gitrepo.Repo
	// AgentFiles are the agents' project files, as profile.ProjectFiles lists them.
	AgentFiles []string
	// AllowWrite frees the protected paths that it names.
	AllowWrite     []policy.PathRule
	AllowGitConfig bool
	Report         func(Event)
}

// Guard looks after the writable folders of one sandbox.
type Guard struct {
	Options
	names   names
	lifts   []policy.PathRule
	denials denials
	// userHooks is the user's own core.hooksPath, if it is relative.
	userHooks string

	mu      sync.Mutex
	started int64
	trees   []*tree
	// opened is the earliest time that a file which this run wrote can have.
	opened int64
	// points has the new folders that the sandbox sees private copies of.
	points map[string]*mountPoint
	// sites is the last survey.
	sites map[string]site
	// spellings has its paths by their folded form, once a stage is being judged.
	spellings map[string][]string
	// held has the sites whose content is the user's.
	held map[string]*held
	// expected has every site that a trusted file has named so far.
	expected map[string]bool
	// vouched has the files that were covered throughout, wherever they are now.
	vouched map[identity]bool
	// adding is set during Add, and tells the paths that no sandbox could write so far.
	adding       func(path string) bool
	soundIndexes map[string]state
	// noted has the new configurations whose remotes provenance has been told of.
	noted      map[string]state
	asideDir   string
	asideCount int

	record recordFile
	// peers are the other runs that were alive at the start, but for those alike; living counts all.
	peers  []record
	living int
	watch  *watcher
	// pending has the findings that wait to be acted on, and since when.
	pending   map[string]time.Time
	notes     explainer
	checkouts checkouts
}

// New returns a guard with no folders.
func New(options Options) *Guard {
	g := &Guard{
		Options: options, names: newNames(options.AgentFiles), started: time.Now().UnixNano(),
		held: map[string]*held{}, expected: map[string]bool{}, vouched: map[identity]bool{},
		soundIndexes: map[string]state{}, noted: map[string]state{}, pending: map[string]time.Time{}, points: map[string]*mountPoint{},
	}
	for _, rule := range options.AllowWrite {
		g.lifts = append(g.lifts, underBothNames(rule)...)
	}
	return g
}

// underBothNames returns a rule for the name as written and for where it leads.
func underBothNames(rule policy.PathRule) []policy.PathRule {
	named, target := rule, rule
	if base := rule.Base(); !rule.Glob {
		named.Path = filepath.Join(fsutil.Resolve(filepath.Dir(base)), filepath.Base(base))
		target.Path = fsutil.Resolve(base)
	} else if rest, ok := strings.CutPrefix(rule.Path, base); ok && base != "/" {
		target.Path = policy.QuotePath(fsutil.Resolve(base)) + rest
	}
	return slices.Compact([]policy.PathRule{named, target})
}

// Add guards folders that are about to become writable, and returns what must
// be covered in them. Their paths must be free of links.
func (g *Guard) Add(roots ...string) ([]plan.Protected, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	before, held := slices.Clone(g.trees), maps.Clone(g.held)
	if !g.supplied(func() { g.addTrees(roots) }) {
		g.trees, g.held = before, held
		maps.DeleteFunc(g.sites, func(path string, _ site) bool { return g.treeOf(path) == nil })
		return nil, fault.New("cannot look for protected files: paddock has run out of file descriptors", raiseLimit)
	}
	added := g.trees[len(before):]
	if len(added) == 0 || g.watch == nil {
		return g.coversIn(roots), nil
	}
	for _, t := range added {
		g.anchor(t)
		g.watch.addTree(t, &g.denials)
	}
	g.watch.follow(g)
	return g.coversIn(roots), g.saveRecord()
}

// addTrees lists the roots that are new, and takes what is in them as the user's.
func (g *Guard) addTrees(roots []string) {
	var lent keys
	defer lent.relock()
	before := slices.Clone(g.trees)
	for _, root := range slices.Sorted(slices.Values(roots)) {
		if !lists(g.trees, root) && look(root).isDir() {
			t := g.newTree(root)
			t.keys = &lent
			t.refresh()
			t.keys = nil
		}
	}
	added := g.trees[len(before):]
	if len(added) == 0 {
		return
	}
	g.adding = func(path string) bool {
		return slices.ContainsFunc(added, func(t *tree) bool { return fsutil.Within(path, t.root) }) &&
			!slices.ContainsFunc(before, func(t *tree) bool { return fsutil.Within(path, t.root) && !fsutil.Within(g.Env.Home, t.root) })
	}
	g.baseline()
	g.adding = nil
}

// lists reports whether one of the trees has the folder.
func lists(trees []*tree, dir string) bool {
	return slices.ContainsFunc(trees, func(t *tree) bool { return fsutil.Within(dir, t.root) && t.get(t.rel(dir)) != nil })
}

func (g *Guard) coversIn(roots []string) (covers []plan.Protected) {
	for path, h := range g.held {
		if h.Covered && slices.ContainsFunc(roots, func(root string) bool { return fsutil.Within(path, root) }) {
			covers = append(covers, plan.Protected{Path: path, Why: h.Why})
		}
	}
	slices.SortFunc(covers, func(a, b plan.Protected) int { return strings.Compare(a.Path, b.Path) })
	return covers
}

func (g *Guard) indexDir() string { return indexDir(g.Env) }

func (g *Guard) newTree(root string) *tree {
	own := g.Env.OwnDirs()
	for i, dir := range own {
		own[i] = fsutil.Resolve(dir)
	}
	own = append(own, "/proc", "/sys", "/dev")
	t := emptyTree(root, g.names)
	// Dot folders in home are programs' state, agents' included, not projects.
	t.skip = func(path string) bool {
		return slices.Contains(own, path) || filepath.Dir(path) == g.Env.Home && filepath.Base(path)[0] == '.'
	}
	t.load(g.indexDir())
	g.trees = append(g.trees, t)
	return t
}

// treeOf returns the innermost tree that holds path, or nil.
func (g *Guard) treeOf(path string) (inner *tree) {
	for _, t := range g.trees {
		if fsutil.Within(path, t.root) && (inner == nil || len(t.root) > len(inner.root)) {
			inner = t
		}
	}
	return inner
}

// baseline takes what is in the new trees as the user's.
func (g *Guard) baseline() {
	g.sites = g.survey()
	for path, s := range g.sites {
		if !g.adding(path) {
			continue
		}
		if s.named {
			g.expected[path] = true
		}
		if s.state.exists() && g.held[path] == nil && !g.removable(g.treeOf(path), s) {
			if h := g.hold(s); g.Contested(path) {
				g.distrust(h)
			}
		}
	}
}

// distrust keeps the guard from ever putting back what another sandbox planted.
func (g *Guard) distrust(h *held) {
	delete(g.vouched, h.ID)
	h.Content = nil
	for _, peer := range g.peers {
		if theirs := peer.Held[fsutil.Name(h.path)]; theirs != nil && theirs.Content != nil {
			h.Content = theirs.Content
		}
	}
}

// removable reports whether a site is a harmless part of a repository that a
// sandbox or a package manager made. Covering it would keep it from being
// deleted, so it goes on being judged as new.
func (g *Guard) removable(t *tree, s site) bool {
	own := s.gitDir != "" && (s.gitDir == g.Repo.GitDir || s.gitDir == g.Repo.CommonDir) || s.path == filepath.Join(g.Repo.Top, dotGit)
	rel := t.rel(s.path)
	return !own && s.kind.covered() && (t.made[rel] || inPackages(rel)) && len(g.judge(s, nil)) == 0
}

// trusts reports whether what is at path is the user's.
func (g *Guard) trusts(path string) bool {
	if g.treeOf(path) == nil || g.adding != nil && g.adding(path) {
		return true
	}
	h := g.held[path]
	return h != nil && (h.Kind == kindConfig || h.ID == look(path).identity)
}

// trustedConfig returns the entries of a configuration file as the user left it.
func (g *Guard) trustedConfig(path string) (config gitrepo.Config) {
	if h := g.held[path]; h != nil {
		config, _ = gitrepo.ParseConfig(h.Content)
	} else if g.trusts(path) {
		config, _ = gitrepo.ReadConfig(path)
	}
	return config
}

// Protects says why a sandbox may not write path, which need not exist.
func (g *Guard) Protects(path string) (why string, ok bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	t := g.treeOf(path)
	if t == nil || g.lifted(site{path: path}) {
		return "", false
	}
	for at := path; at != t.root; at = filepath.Dir(at) {
		if s, ok := g.sites[at]; ok && s.kind.covered() && !g.lifted(s) {
			return s.why, true
		}
	}
	if found, ok := g.names.covering(t.rel(path)); ok && !g.lifted(site{path: t.abs(found.path)}) {
		return found.why, true
	}
	return "", false
}
