package guard

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"paddock/internal/fsutil"
	"paddock/internal/gitrepo"
)

// explainer works out that a cover made git fail, since all that git can say is
// "Device or resource busy". It informs and never guards.
type explainer struct {
	// index is the project's index as it was at the start: git replaces the file,
	// so the old one can be read when it is needed, which is seldom.
	index *os.File
	seen  state
	said  map[string]bool
	// heard counts the gits whose saves come to SaveConfig.
	heard int
}

func (x *explainer) say(g *Guard, e Event) {
	if x.said == nil {
		x.said = map[string]bool{}
	}
	if !x.said[e.Path] {
		x.said[e.Path] = true
		g.Report(e)
	}
}

func (x *explainer) failedSave(g *Guard, h *held) {
	if h.Kind == kindConfig && x.heard == 0 {
		x.say(g, Event{Action: NotSaved, Path: h.path, Why: h.Why, Config: true})
	}
}

func (x *explainer) failedRemoval(g *Guard, gitDir string) {
	for _, part := range []string{"/config", "/commondir"} {
		if h := g.held[gitDir+part]; h != nil && h.Covered && look(h.path).identity == h.ID {
			x.say(g, Event{Action: NotRemoved, Path: gitDir, Why: h.Why})
		}
	}
}

func (x *explainer) start(g *Guard) {
	for path, h := range g.held {
		if h.Covered && !h.copied && !inGitDir(path) && fsutil.Within(path, g.Repo.Top) && g.Repo.Top != "" {
			index := filepath.Join(g.Repo.GitDir, "index")
			if x.seen = look(index); x.seen.isFile() {
				x.index, _ = open(index, unix.O_RDONLY|unix.O_NONBLOCK)
			}
			return
		}
	}
}

func (x *explainer) close() {
	if x.index != nil {
		_ = x.index.Close()
	}
}

// checkout names the covered files that the index has moved on from.
func (x *explainer) checkout(g *Guard) {
	if x.index == nil {
		return
	}
	index := filepath.Join(g.Repo.GitDir, "index")
	found := look(index)
	if found == x.seen {
		return
	}
	x.seen = found
	oldData, _ := io.ReadAll(io.NewSectionReader(x.index, 0, gitrepo.MaxIndex))
	newData, _ := gitrepo.ReadFile(index, gitrepo.MaxIndex)
	before, after := coveredEntries(g, oldData), coveredEntries(g, newData)
	for _, entries := range []map[string]indexEntry{after, before} {
		for path, entry := range entries {
			onDisk := read(path, maxHeld)
			var id []byte
			if onDisk.exists() {
				id = gitrepo.BlobID(onDisk.content, len(entry.id))
			}
			if !bytes.Equal(before[path].id, after[path].id) && !bytes.Equal(id, after[path].id) {
				x.say(g, Event{Action: NotCheckedOut, Path: entry.cover.path, Why: entry.cover.Why})
			}
		}
	}
}

type indexEntry struct {
	id    []byte
	cover *held
}

func coveredEntries(g *Guard, index []byte) map[string]indexEntry {
	top := g.Repo.Top + "/"
	covers := map[string]*held{}
	for path, h := range g.held {
		if rel, ok := strings.CutPrefix(path, top); ok && h.Covered && !h.copied {
			covers[rel] = h
		}
	}
	entries := map[string]indexEntry{}
	_ = gitrepo.WalkIndex(index, gitrepo.HashSize(g.Repo.CommonDir), func(e gitrepo.IndexEntry) {
		path := e.UnsafePath
		for end := len(path); end > 0; end = bytes.LastIndexByte(path[:end], '/') {
			if h := covers[string(path[:end])]; h != nil && !escapes(path) {
				entries[top+string(path)] = indexEntry{bytes.Clone(e.ID), h}
			}
		}
	})
	return entries
}
