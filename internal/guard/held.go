package guard

import (
	"bytes"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/gitrepo"
)

// held is a site whose content is the user's.
//
// Its cover is a mount, which falls off when the host replaces the file. So the
// first replacement is always the host's, and whatever follows it before the
// file is covered again may be the sandbox's.
type held struct {
	path    string
	Kind    kind     `json:"kind"`
	Why     string   `json:"why"`
	ID      identity `json:"id"`
	Changed int64    `json:"changed"`
	Mode    uint32   `json:"mode"`
	Covered bool     `json:"covered,omitempty"`
	// Content is the last that was trusted; it is nil for a folder or a huge file.
	Content []byte `json:"content,omitempty"`
	// Exposed is set for good once the cover has been off.
	Exposed bool `json:"exposed,omitempty"`
	// Suspect is set for good once something inside may have written. Host tools
	// copy what they find into what looks like a clean save, so no later save
	// can clear it.
	Suspect bool `json:"suspect,omitempty"`

	// The rest is what has been seen since the cover was last known to be on.
	evidence
	// lock is what has been seen of git's NAME.lock.
	lock struct {
		closes int
		// meddled is when it last went other than by one writer and a rename.
		meddled time.Time
	}
	restores int
	// copied is set for a folder that the sandbox has a private copy of.
	copied bool
	// remotes are the addresses that the sandbox has added to a configuration, and
	// viewed is set once it sees a version of its own.
	remotes gitrepo.Config
	viewed  bool
	// restored is set until the guard has seen its own rename, which must not pass
	// for a save of the host's: the new file lay open for a moment too.
	restored bool
}

type evidence struct {
	// touched is set by any event; swaps counts those that take the cover off.
	touched bool
	swaps   int
	// backedUp is set when the file was renamed away, as by an editor that then
	// writes it afresh; closes counts the writers since.
	backedUp bool
	closes   int
	// arrived is set once another file has been renamed into place.
	arrived bool
	// doubtful is Suspect for this one change.
	doubtful bool
	// busy is set if anything inside may have run meanwhile.
	busy  bool
	first time.Time
}

const (
	// saveTime is how long a name may stay empty or open in the course of a save.
	saveTime = 500 * time.Millisecond
	// meddleTime is how long a meddled lock file keeps a save in doubt.
	meddleTime = 10 * time.Second
	// maxHeld is the size up to which a file can be put back.
	maxHeld = gitrepo.MaxConfig
	// maxCopies bounds what one file's rejected versions take up.
	maxCopies = 20
)

func (g *Guard) hold(s site) *held {
	h := &held{path: s.path, Kind: s.kind, Why: s.why, Covered: s.kind.covered() && !g.lifted(s)}
	now := version{state: s.state}
	if !s.state.isDir() && s.kind != kindIndex {
		now = read(s.path, maxHeld)
	}
	h.trust(now)
	// Another name for the same file is a way round the cover.
	h.Exposed = now.isFile() && now.links > 1
	h.Suspect = h.Exposed && h.Kind == kindConfig
	if h.Covered && g.watch == nil && !h.Exposed {
		g.vouched[h.ID] = true
	}
	g.held[s.path] = h
	return h
}

func (h *held) trust(now version) {
	h.ID, h.Changed, h.Mode, h.Content = now.identity, now.changed, now.mode, nil
	if now.whole {
		h.Content = append([]byte{}, now.content...)
	}
}

func (h *held) isDir() bool { return h.Mode&unix.S_IFMT == unix.S_IFDIR }

// saw takes an event on the file's own name; busy is as in evidence.
func (h *held) saw(mask uint32, busy bool) {
	if !h.touched {
		h.first = time.Now()
	}
	h.touched, h.busy = true, h.busy || busy
	switch {
	case mask&(onMoveIn|onMoveOut|onDelete) != 0:
		arrives := mask&onMoveIn != 0
		// Renaming the old file away and the new one in is a single save.
		if !arrives || !h.backedUp || h.arrived {
			h.swaps++
		}
		h.backedUp = h.backedUp || h.swaps == 1 && mask&onMoveOut != 0
		h.arrived = h.arrived || arrives
	case !busy:
	case h.swaps == 0:
		// The cover is on. But a handle taken while it was off can be opened for
		// writing at any time, and git's files are not worth that risk.
		h.Suspect = h.Suspect || h.Exposed && h.Kind == kindConfig
	case h.arrived || h.closes > 0 || h.Kind == kindConfig:
		h.Suspect = true
	default:
		h.doubtful = h.doubtful || !h.backedUp
		if mask&onCloseWrite != 0 {
			h.closes++
		}
	}
}

// sawLock takes an event on the file that git writes and then renames into
// place. It reports whether a save has just failed.
func (h *held) sawLock(mask uint32, busy bool) (failed bool) {
	switch {
	case mask&onCreate != 0:
		h.lock.closes = 0
	case mask&onCloseWrite != 0:
		h.lock.closes++
	}
	if busy && (h.lock.closes > 1 || mask&(onDelete|onMoveIn) != 0) {
		h.lock.meddled = time.Now()
	}
	return busy && mask&onDelete != 0
}

// tend covers a held site again if the host has replaced it, and puts back
// what the sandbox may have changed meanwhile.
func (g *Guard) tend(h *held, when occasion) {
	if !h.Covered {
		return
	}
	found := look(h.path)
	replaced := found.identity != h.ID
	switch {
	case !replaced && !h.touched && (!h.Suspect || when != atEnd):
		return
	case h.isDir() || found.isDir():
		g.tendFolder(h, found)
		return
	case g.watch != nil && g.watch.Holds != nil && g.watch.Holds(h.path):
		// It stays held while it is gone, as an editor's save leaves it for a moment.
		if found.exists() {
			h.trust(read(h.path, maxHeld))
		} else if when == atEnd {
			delete(g.held, h.path)
		}
		h.evidence = evidence{}
		g.noteRecord()
		return
	case replaced || h.swaps > 0:
		g.expose(h)
		if found.exists() && when != atEnd {
			g.cover(h.path)
		}
	}
	// The order matters: a writer that got in before the cover is either still
	// open when the file is read, or has left an event by the time of the drain.
	swaps := h.swaps
	now := read(h.path, maxHeld)
	g.drain()
	if when == whileRunning && g.midSave(h, now, swaps) {
		return
	}
	if replaced && h.swaps == 0 {
		h.busy, h.doubtful = true, h.Kind == kindConfig || g.watch != nil && g.watch.sighted(h.path)
	}
	h.Suspect = h.Suspect || h.Exposed && h.busy && now.shared && (h.swaps > 0 || h.Kind == kindConfig)
	g.settle(h, now, when)
	h.evidence = evidence{}
	g.noteRecord()
}

// midSave reports whether the file should be looked at again in a moment.
func (g *Guard) midSave(h *held, now version, swapsWhenCovered int) bool {
	if !h.touched {
		h.touched, h.first = true, time.Now()
	}
	if h.swaps != swapsWhenCovered || look(h.path).identity != now.identity {
		return time.Since(h.first) < saveTime || !h.Suspect
	}
	// A rename shows on the disk a moment before its event does.
	unannounced := h.swaps == 0 && now.identity != h.ID
	return time.Since(h.first) < saveTime && !h.Suspect && (unannounced || !now.exists() || now.shared && !h.arrived)
}

func (g *Guard) expose(h *held) {
	if h.swaps > 0 {
		delete(g.vouched, h.ID)
	}
	if !h.Exposed {
		h.Exposed = true
		g.noteRecord()
	}
}

// tendFolder lets go of a folder that the host has removed or replaced; what is
// there now is judged as new.
func (g *Guard) tendFolder(h *held, found state) {
	h.evidence = evidence{}
	if found.identity != h.ID {
		delete(g.held, h.path)
		g.noteRecord()
	}
}

func (g *Guard) settle(h *held, now version, when occasion) {
	hosts := !h.Suspect && (!h.busy || !h.doubtful && h.swaps <= 1)
	if h.Kind == kindConfig {
		hosts = hosts && (h.swaps == 0 || time.Since(h.lock.meddled) > meddleTime)
	} else if h.touched && !h.busy {
		hosts = true
	}
	hosts, h.restored = hosts && (!h.restored || !h.busy), false
	sameType := now.mode&unix.S_IFMT == h.Mode&unix.S_IFMT
	switch {
	case !now.exists() && (hosts || !h.arrived || !look(filepath.Dir(h.path)).exists()):
		delete(g.held, h.path)
	case hosts || sameType && now.whole && bytes.Equal(now.content, h.Content):
		h.trust(now)
	case h.Kind == kindConfig && now.isFile() && now.whole:
		g.settleConfig(h, now, when)
	default:
		g.restore(h, now, h.Content, nil, when)
	}
}

// settleConfig judges a change of unknown authorship by its content.
func (g *Guard) settleConfig(h *held, now version, when occasion) {
	kept, dropped := g.filterConfig(h.path, now.content, h.Content)
	before, _ := gitrepo.ParseConfig(h.Content)
	const always = "core.repositoryformatversion"
	if len(dropped) == 0 && (kept.Get(always) != "" || before.Get(always) == "") {
		h.trust(now)
		// A git that holds the lock may have read a version that was never seen here.
		if look(h.path + ".lock").exists() {
			h.lock.meddled = time.Now()
		}
		return
	}
	known := entrySet(h.Content)
	content := slices.Clone(h.Content)
	if added := slices.DeleteFunc(slices.Clone(kept), func(e gitrepo.Entry) bool { return known[e] }); len(added) > 0 {
		content = slices.Concat(bytes.TrimRight(content, "\n"), []byte("\n"), added.Format())
	}
	// Two guards that trust different settings must not go on undoing each other.
	if h.restores > maxCopies && kept.Get(always) != "" {
		content = kept.Format()
	}
	g.restore(h, now, content, dropped, when)
}

func (g *Guard) restore(h *held, now version, content []byte, dropped []string, when occasion) {
	event := Event{Action: Restored, Path: h.path, Why: h.Why, Dropped: dropped}
	h.Suspect = h.Suspect || h.Kind == kindConfig
	switch h.restores++; {
	case !now.exists():
	case !now.isFile() || !now.whole || content == nil:
		event.Aside, event.Err = g.moveAside(h.path)
	case h.restores <= maxCopies:
		event.Aside, _ = g.keepCopy(h.path, now.content)
	}
	var err error
	if content != nil {
		h.Content, h.restored = content, true
		h.ID, err = replace(h.path, content, h.Mode, func(spare string) {
			if when != atEnd {
				g.cover(spare)
			}
		})
	}
	if content == nil || err != nil {
		delete(g.held, h.path)
		if event.Action = Moved; look(h.path).exists() {
			event.Aside, event.Err = g.moveAside(h.path)
		}
	}
	if event.Err != nil {
		event.Action = Failed
	}
	if h.restores <= maxCopies || event.Action != Restored {
		g.Report(event)
	}
}
