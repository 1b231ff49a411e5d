package plan

import (
	"bytes"
	"maps"
	"path"
	"slices"
	"strings"

	"paddock/internal/fsutil"
	"paddock/internal/policy"
)

// maxCarried is the largest file that is copied in rather than mounted.
const maxCarried = 4 << 20

// level is a mount, as the paths below it find it.
type level struct {
	path string
	state
}

// mounter turns rules into the fewest steps that give each path its state.
type mounter struct {
	*maker
	points []string
	kinds  map[string]Kind
	links  map[string]string
	stack  []level
	// placed has the targets that are mount points, or made folders, already.
	placed map[string]bool
	seals  []Step
}

// comparePaths sorts a folder directly before all that is in it.
func comparePaths(a, b string) int {
	for i := range min(len(a), len(b)) {
		switch {
		case a[i] == b[i]:
		case a[i] == '/':
			return -1
		case b[i] == '/':
			return 1
		default:
			return int(a[i]) - int(b[i])
		}
	}
	return len(a) - len(b)
}

func (m *maker) mount() {
	t := &mounter{maker: m, kinds: map[string]Kind{}, links: map[string]string{}, placed: map[string]bool{}}
	t.gatherPoints()
	t.stack = []level{{path: "/"}}
	for i, point := range t.points {
		for !fsutil.Within(point, t.top().path) {
			t.stack = t.stack[:len(t.stack)-1]
		}
		t.visit(point, t.points[i+1:])
	}
	m.Steps = append(m.Steps, t.seals...)
}

// gatherPoints lists the paths at which the state can change.
func (t *mounter) gatherPoints() {
	for point, list := range t.rules.byPath {
		t.kinds[point] = Missing
		for _, r := range list {
			if t.kinds[point] == Missing || r.mount == nil && r.Kind != Missing {
				t.kinds[point] = r.Kind
			}
		}
	}
	for _, listing := range t.facts.Listings {
		for _, n := range listing {
			if len(n.Via) > 0 {
				t.hops = append(t.hops, n.Via[0])
			} else if n.Kind == Folder || n.Kind == Regular {
				t.kinds[n.Path] = n.Kind
			}
		}
	}
	for _, hop := range t.hops {
		t.links[hop.Path] = hop.Text
	}
	t.points = slices.Collect(maps.Keys(t.kinds))
	t.points = slices.AppendSeq(slices.AppendSeq(t.points, maps.Keys(t.links)), maps.Keys(t.fixed))
	t.points = slices.AppendSeq(t.points, maps.Keys(t.loose))
	slices.SortFunc(t.points, comparePaths)
	t.points = slices.Compact(t.points)
}

func (t *mounter) top() level { return t.stack[len(t.stack)-1] }

func (t *mounter) visit(point string, later []string) {
	above := t.top()
	mounted := above.view == host || above.view == foreign
	if text, ok := t.links[point]; ok && !mounted && above.view != hidden && !t.replaced(point) {
		t.makeParents(point)
		t.Steps = append(t.Steps, Step{Op: Link, Source: text, Target: point})
		t.Links = append(t.Links, point)
		return
	}
	if why, ok := t.fixed[point]; ok && above.view == host && above.write {
		t.cover(Step{Op: Protect, Target: point, Why: why})
	}
	if kind, ok := t.kinds[point]; ok {
		t.change(point, kind, later)
	}
	for _, step := range t.loose[point] {
		if step.Op == Seal {
			t.seals = append(t.seals, step)
		} else if t.top().view != hidden {
			t.Steps = append(t.Steps, step)
		}
	}
}

// replaced reports whether something of the sandbox's own is put at point.
func (t *mounter) replaced(point string) bool {
	return slices.ContainsFunc(t.rules.byPath[point], func(r *rule) bool { return r.effect == replaces })
}

// change adds the steps that take point from the state above it to its own.
func (t *mounter) change(point string, kind Kind, later []string) {
	above, want := t.top(), t.rules.judge(t.rules.over(point, false))
	mounted := above.view == host || above.view == foreign
	switch {
	case want.view == absent || above.view == hidden:
	case want.view == hidden:
		if own := t.ownMount(point); own != nil && own.Op != Bind && own.Op != Overlay && own.Op != File && !mounted {
			// The host's folder is out of sight already, and the sandbox needs its own.
			t.place(*own, state{view: scratch, write: true})
		} else if mounted && (above.view == host || want.reader.source == fromPolicy || want.reader.mount != nil) {
			t.hide(point, kind, want, later)
		}
	case want.view != host && want.reader.Path == point:
		t.place(*want.reader.mount, want)
		if !want.write && want.writer.effect == protects {
			t.protect(point, kind, want)
		}
	case want.view != host:
		if above.write && !want.write && want.view == foreign {
			t.protect(point, kind, want)
		}
	case kind == Missing && above.write && !want.write && mounted:
		t.protect(point, kind, want)
	case kind == Missing:
		if r := want.writer; want.write && r.Path == point && (!above.write || !mounted) && !t.carry(point, r.guess, want) {
			t.Wanted = append(t.Wanted, Wanted{Path: point, IsDir: r.guess == Folder})
		}
	default:
		t.show(point, kind, want)
	}
}

// ownMount returns the step that a rule has for point itself.
func (t *mounter) ownMount(point string) *Step {
	var own *Step
	for _, r := range t.rules.byPath[point] {
		if r.mount != nil && r.effect != hides && r.effect != protects && (own == nil || own.Op != Overlay) {
			own = r.mount
		}
	}
	return own
}

func (t *mounter) show(point string, kind Kind, want state) {
	above, own := t.top(), t.ownMount(point)
	_, spread := t.facts.Listings[point]
	switch {
	case spread && point == "/":
	case spread && point == t.user.Home && !want.write && !t.facts.Bare:
		t.place(Step{Op: Scratch, Target: point, Mode: 0o700, NoExec: t.rules.onlyListed}, state{view: scratch, write: true})
	case spread && above.view != host && !want.write:
		// Its entries come next, each with a mount of its own.
	case own != nil && own.Op == Overlay:
		t.place(*own, state{view: host, write: true, noExec: own.NoExec})
		if !want.write {
			t.protect(point, kind, want)
		}
	case t.carry(point, kind, want):
	case above.view != host || (want.write && !above.write) || (above.noExec && !want.noExec) || (want.device && !above.device):
		why := want.reader.text
		if want.write {
			why = want.writer.text
		}
		// A toolchain or an entry of a folder may go at any time, and is not missed.
		optional := want.reader.tool || want.reader.Path != point || (own != nil && own.Optional)
		t.place(Step{Op: Bind, Source: point, Target: point, ReadOnly: !want.write, NoExec: want.noExec,
			Device: want.device, Optional: optional, Why: why}, want)
	case (above.write && !want.write) || (want.noExec && !above.noExec):
		t.protect(point, kind, want)
	}
}

// carry has a writable file in scratch home copied in rather than mounted, as
// programs save such a file by renaming another over it.
func (t *mounter) carry(point string, kind Kind, want state) bool {
	r, above := want.writer, t.top()
	if !want.write || kind != Regular || above.view != scratch || above.path != t.facts.User.Home ||
		r.source != fromPolicy || r.Path != point || r.Size > maxCarried || r.origin.Layer == policy.LayerGrant {
		return false
	}
	t.Carried = append(t.Carried, Carried{Path: point, Name: r.Name})
	t.makeParents(point)
	t.Steps = append(t.Steps, Step{Op: Dir, Target: path.Dir(point)})
	return true
}

func (t *mounter) place(step Step, s state) {
	t.makeParents(step.Target)
	if t.top().view == host && step.Source != step.Target {
		if n, ok := t.facts.Nodes[step.Target]; ok && n.Kind == Missing && len(n.Via) == 0 {
			if !fsutil.Within(n.Path, t.user.Home) {
				t.notef("%s is left out: the host has no such file to stand it over", step.Target)
				return
			}
			t.Wanted = append(t.Wanted, Wanted{Path: n.Path, IsDir: step.Op != File})
		}
		// Only a mount can stand among the host's files.
		step.ReadOnly = step.ReadOnly || step.Op == File
	}
	if above := t.top(); (above.view == host || above.view == foreign) && above.write {
		t.pinParents(step.Target)
	}
	t.Steps = append(t.Steps, step)
	t.placed[step.Target] = true
	t.stack = append(t.stack, level{path: step.Target, state: s})
}

// makeParents makes the folders that lead to a mount in /tmp read-only, so that
// a write beside the project fails there as it does anywhere else.
func (t *mounter) makeParents(target string) {
	above := t.top()
	if above.view != scratch || above.reader == nil || above.reader.source != fromScratch || above.path == t.facts.User.Home {
		return
	}
	for dir := range prefixes(path.Dir(target)) {
		if len(dir) > len(above.path) && !t.placed[dir] {
			t.placed[dir] = true
			t.Steps = append(t.Steps, Step{Op: Dir, Target: dir, Mode: 0o555})
		}
	}
}

func (t *mounter) protect(point string, kind Kind, want state) {
	why := "only the programs in process.allowExec may run"
	if r := want.writer; r != nil && r.effect == protects {
		why = r.text
		t.Guarded = append(t.Guarded, Guarded{Path: point, Kind: kind, Rule: why, ByPolicy: r.source == fromPolicy})
	}
	if kind != Missing {
		t.cover(Step{Op: Protect, Target: point, NoExec: want.noExec, Why: why})
		t.stack = append(t.stack, level{path: point, state: want})
	}
}

func (t *mounter) hide(point string, kind Kind, want state, later []string) {
	r := want.reader
	t.Guarded = append(t.Guarded, Guarded{Path: point, Kind: kind, Hidden: true, Rule: r.text, ByPolicy: r.source == fromPolicy})
	if kind == Missing {
		return
	}
	step, s := t.hiding(point, r.text), level{path: point, state: state{view: hidden}}
	if kind == Folder && t.showsBelow(point, later) {
		step, s = Step{Op: Scratch, Target: point, NoExec: true, Why: r.text}, level{path: point}
		t.seals = append(t.seals, Step{Op: Seal, Target: point, Why: r.text})
		t.pinParents(point)
		t.Steps = append(t.Steps, step)
	} else {
		t.cover(step)
	}
	t.stack = append(t.stack, s)
}

// hiding returns the step that hides a file. Git must be able to open one that
// it tracks, so that one is blank instead.
func (p *Plan) hiding(file, why string) Step {
	if blank, ok := p.blanks[file]; ok {
		return Step{Op: File, Target: file, Data: bytes.Repeat([]byte{'\n'}, blank.Size), Mode: blank.Mode, ModTime: blank.ModTime, ReadOnly: true, Why: why}
	}
	return Step{Op: Hide, Target: file, Why: why}
}

func (t *mounter) showsBelow(dir string, later []string) bool {
	for _, point := range later {
		if !strings.HasPrefix(point, dir+"/") {
			break
		}
		if s := t.rules.judge(t.rules.over(point, false)); s.view != hidden && t.kinds[point] != Missing {
			return true
		}
	}
	return false
}

// cover adds a step over a file of the host, which the host can undo by replacing that file.
func (t *mounter) cover(step Step) {
	step.Optional = true
	t.pinParents(step.Target)
	t.Steps = append(t.Steps, step)
	t.Covers = append(t.Covers, step)
	t.placed[step.Target] = true
}

// pinParents fixes the folders between target and the writable mount above it.
// Renaming one would carry the cover away from the name that the rule is about.
func (t *mounter) pinParents(target string) {
	above := t.top()
	if !above.write || above.view == scratch {
		return
	}
	for dir := range prefixes(path.Dir(target)) {
		if len(dir) > len(above.path) && !t.placed[dir] {
			t.placed[dir] = true
			pin := Step{Op: Pin, Target: dir, Optional: true, Why: "it holds " + path.Base(target)}
			t.Steps, t.Covers = append(t.Steps, pin), append(t.Covers, pin)
		}
	}
}
