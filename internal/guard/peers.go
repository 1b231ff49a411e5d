package guard

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
)

// Recover finishes the sweep of every run that was killed before its own.
func Recover(options Options) error {
	_, err := New(options).Recover()
	return err
}

// Recover finishes the sweep of every run that was killed before its own, and
// reports whether there was one. It also takes note of the runs that are alive.
func (g *Guard) Recover() (crashed bool, err error) {
	dir, err := os.Open(recordDir(g.Env))
	if err != nil {
		return false, g.unreadRecords(err)
	}
	defer dir.Close()
	files, _ := dir.Readdirnames(-1)
	slices.Sort(files)
	var data []byte
	alike, deadline := map[string]bool{}, time.Now().Add(lingering)
	for _, name := range files {
		fd, err := openAt(int(dir.Fd()), name, unix.O_RDONLY)
		if err != nil {
			if err = g.unreadRecords(err); err != nil {
				return crashed, err
			}
			continue
		}
		if lockIfDead(fd, name, deadline) {
			file := os.NewFile(uintptr(fd), filepath.Join(dir.Name(), name))
			crashed, err = true, recoverRun(g.Options, file)
			if _ = file.Close(); err != nil {
				return crashed, err
			}
			continue
		}
		g.living++
		data, _ = readRest(fd, data)
		_ = unix.Close(fd)
		// Runs in one project mostly differ in nothing but their start, which comes first.
		if _, rest, _ := bytes.Cut(data, []byte(`,"roots":`)); !alike[string(rest)] {
			if r, err := parseRecord(data); err == nil {
				g.peers, alike[string(rest)] = append(g.peers, r), true
			}
		}
	}
	return crashed, nil
}

// Living returns the number of other runs that Recover found alive.
func (g *Guard) Living() int { return g.living }

// unreadRecords is nil for a record that is gone, or that no run of this user wrote.
func (g *Guard) unreadRecords(err error) error {
	if !outOfDescriptors(err) {
		return nil
	}
	return fault.Wrap(err, "cannot see whether an earlier run is left to clear up after", raiseLimit)
}

// Contested reports whether what is at path may be the work of another sandbox
// that is still running, and whose guard has yet to deal with it.
func (g *Guard) Contested(path string) bool {
	if len(g.peers) == 0 {
		return false
	}
	found := look(path)
	return found.exists() && slices.ContainsFunc(g.peers, func(peer record) bool {
		h := peer.Held[fsutil.Name(path)]
		writable := slices.ContainsFunc(peer.Roots, func(root fsutil.Name) bool { return fsutil.Within(path, string(root)) })
		return writable && (h == nil || h.Suspect || h.ID != found.identity || !h.Covered && h.Changed != found.changed)
	})
}
