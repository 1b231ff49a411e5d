package guard

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"paddock/internal/fsutil"
	"paddock/internal/kernel"
	"paddock/internal/policy"
)

// maxAnchors keeps a glob of many grants from using up descriptors.
const maxAnchors = 16

// anchor holds a tree's root open, so that it can be found after a rename.
func (g *Guard) anchor(t *tree) {
	if slices.Index(g.trees, t) < maxAnchors || fsutil.Within(g.Env.Dir, t.root) {
		if fd, err := unix.Open(t.root, kernel.PathOnly|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err == nil {
			t.handle = os.NewFile(uintptr(fd), t.root)
		}
	}
}

// followMoves takes the guard to where the host has renamed its folders, and
// reports whether that has ever happened. The sandbox still writes to such a
// folder, and what has the old name now is none of its making.
func (g *Guard) followMoves() bool {
	for _, t := range g.trees {
		var stat unix.Stat_t
		if t.handle == nil || unix.Fstat(int(t.handle.Fd()), &stat) != nil || stat.Nlink == 0 {
			continue
		}
		if here, err := os.Lstat(t.root); err == nil {
			if held, err := t.handle.Stat(); err != nil || os.SameFile(here, held) {
				continue
			}
		}
		if now, err := kernel.PathOf(t.handle); err == nil && now != t.root && look(now).isDir() {
			old := t.root
			g.rename(old, now)
			g.watch.moved = true
			g.noteRecord()
			if g.watch.Moved != nil && !g.watch.stopping() {
				g.watch.Moved(old, now)
			}
		}
	}
	return g.watch != nil && g.watch.moved
}

// rename changes every path that the last sweep goes by.
func (g *Guard) rename(old, now string) {
	to := func(path string) string {
		if path != "" && fsutil.Within(path, old) {
			return now + path[len(old):]
		}
		return path
	}
	for _, path := range []*string{&g.Env.Dir, &g.Repo.Top, &g.Repo.GitDir, &g.Repo.CommonDir} {
		*path = to(*path)
	}
	for _, t := range g.trees {
		t.root = to(t.root)
	}
	for _, h := range g.held {
		h.path = to(h.path)
	}
	g.held, g.expected, g.sites = rekey(g.held, to), rekey(g.expected, to), rekey(g.sites, to)
	g.denials.existing, g.denials.found = rekey(g.denials.existing, to), rekey(g.denials.found, to)
	for _, rules := range [][]policy.PathRule{g.lifts, g.denials.rules} {
		for i, rule := range rules {
			if quoted := policy.QuotePath(old); !rule.Glob {
				rules[i].Path = to(rule.Path)
			} else if fsutil.Within(rule.Path, quoted) {
				rules[i].Path = policy.QuotePath(now) + rule.Path[len(quoted):]
			}
		}
	}
}

func rekey[V any](m map[string]V, to func(string) string) map[string]V {
	moved := make(map[string]V, len(m))
	for path, value := range m {
		moved[to(path)] = value
	}
	return moved
}
