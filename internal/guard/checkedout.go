package guard

import (
	"bytes"
	"cmp"
	"path/filepath"
	"strings"

	"paddock/internal/gitrepo"
	"paddock/internal/provenance"
)

// maxCheckedOut bounds the files that are read again at every sample.
const maxCheckedOut = 256

// checkouts spares the new single files that git has checked out from the user's
// commits, as in a fresh work tree. They get no cover, so that git can remove them
// again, and stay only as long as their content does.
type checkouts struct {
	spared map[string]version
	// witness lasts for one review.
	witness *provenance.Witness
}

func (v version) plain() bool { return v.isFile() && v.whole && v.links == 1 && v.mode&0o7002 == 0 }

func sameFile(a, b version) bool {
	return b.plain() && a.mode == b.mode && bytes.Equal(a.content, b.content)
}

// checkedOut reports whether a finding is such a file.
func (g *Guard) checkedOut(f finding) bool {
	c, s := &g.checkouts, g.sites[f.path]
	known, spared := c.spared[f.path]
	delete(c.spared, f.path)
	_, denied := g.denials.denied(f.path)
	if g.watch == nil || g.watch.Copies == nil || denied || !s.state.isFile() || s.kind != kindPlain || s.named || len(c.spared) >= maxCheckedOut ||
		s.why != whyEditor && s.why != whyAgent && s.why != whyDirenv {
		return false
	}
	now := read(f.path, maxHeld)
	if !now.plain() || (!spared || !sameFile(known, now)) && !g.vouches(f.path, now) {
		return false
	}
	if c.spared == nil {
		c.spared = map[string]version{}
	}
	c.spared[f.path] = now
	return true
}

func (g *Guard) vouches(path string, now version) bool {
	if g.checkouts.witness == nil {
		witness, err := provenance.NewWitness(g.Env, cmp.Or(g.Repo.Top, g.Env.Dir), LiveRuns(g.Env), func(string) bool { return false })
		if err != nil {
			return false
		}
		g.checkouts.witness = witness
	}
	file := provenance.File{Exists: true, Executable: now.mode&0o100 != 0, Content: now.content}
	return g.checkouts.witness.Vouches(path, path, provenance.File{}, file)
}

func (c *checkouts) endReview() {
	if c.witness != nil {
		c.witness.Close()
		c.witness = nil
	}
}

// changed finds the writes that leave no event, as through a mapping or a link.
func (c *checkouts) changed() (found bool) {
	for path, known := range c.spared {
		if !sameFile(known, read(path, maxHeld)) {
			delete(c.spared, path)
			found = true
		}
	}
	return found
}

// failedPull names the covered files that kept a pull of this run from moving HEAD.
func (x *explainer) failedPull(g *Guard) {
	tried := filepath.Join(g.Repo.GitDir, "ORIG_HEAD")
	if x.index == nil || look(tried).changed < g.opened {
		return
	}
	firstID := func(file string) gitrepo.ID {
		text, _ := gitrepo.ReadFile(file, maxHeld)
		id, _, _ := strings.Cut(strings.TrimSpace(string(text)), "\t")
		return gitrepo.ParseID(id)
	}
	head, fetched := g.Repo.Head(), filepath.Join(g.Repo.GitDir, "FETCH_HEAD")
	if head != firstID(tried) || look(fetched).changed < g.opened {
		return
	}
	store, wanted := gitrepo.OpenStore(g.Repo.CommonDir), firstID(fetched)
	defer store.Close()
	for path, h := range g.held {
		if rel, ok := strings.CutPrefix(path, g.Repo.Top+"/"); ok && h.Covered && !h.copied && !inGitDir(path) && !g.outOfReach(path) {
			have, _ := store.Find(head, rel)
			if want, ok := store.Find(wanted, rel); ok && want != have && !store.Descends(head, wanted) {
				x.say(g, Event{Action: NotPulled, Path: path, Why: h.Why})
			}
		}
	}
}
