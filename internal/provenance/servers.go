package provenance

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"paddock/internal/fsutil"
	"paddock/internal/gitrepo"
	"paddock/internal/userenv"
)

// maxTips bounds what is remembered of one branch.
const maxTips = 256

// ledger is what the host has seen of a server's default branch. Nobody can tell
// who pushed to it, but a sandbox cannot have while none was connected to it.
type ledger struct {
	header
	Branch string `json:"branch"`
	// Tips are where the branch has stood, the oldest first.
	Tips []tip `json:"tips"`
	// Visits counts, by scope, the sandboxes that had come before the last look.
	// Busy is set if one had not left.
	Visits map[string]int64 `json:"visits"`
	Busy   bool             `json:"busy,omitempty"`
}

type tip struct {
	ID string `json:"id"`
	// Doubted is set if a sandbox may have moved the branch here.
	Doubted bool `json:"doubted,omitempty"`
}

func serverFile(env userenv.Env, name, suffix string) string {
	return filepath.Join(env.StateDir(), "provenance", "servers", fsutil.Key(name)+suffix)
}

// Visit notes that a sandbox may push to the repositories in a scope, from now
// until the file is closed or this process dies. The file's size is the count.
func Visit(env userenv.Env, scope string) (*os.File, error) {
	path := serverFile(env, scope, ".visits")
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
		err = syscall.Flock(int(f.Fd()), syscall.LOCK_SH)
	}
	if err == nil {
		_, err = f.WriteString(".")
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// visits counts before it tries the lock, as Visit locks before it counts: so a
// visit that is counted and not over is seen to be going on.
func visits(env userenv.Env, scopes []string) (counts map[string]int64, busy bool) {
	counts = map[string]int64{}
	for _, scope := range scopes {
		f, err := os.Open(serverFile(env, scope, ".visits"))
		if err != nil {
			busy = busy || !os.IsNotExist(err)
			continue
		}
		if info, err := f.Stat(); err == nil {
			counts[scope] = info.Size()
		}
		busy = busy || counts[scope] == 0 || syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil
		_ = f.Close()
	}
	return counts, busy
}

// Look notes where the default branch at an address stands. scopes are all that
// hold its repository. ask is given the branch's name, if an earlier call told it.
func Look(env userenv.Env, address string, scopes []string, ask func(known string) (branch, id string, err error)) error {
	return update(serverFile(env, address, ".json"), func(l *ledger) error {
		before, busy := visits(env, scopes)
		branch, id, err := ask(l.Branch)
		if err != nil {
			return err
		}
		after, _ := visits(env, scopes)
		if id != "" && (len(l.Tips) == 0 || l.Tips[len(l.Tips)-1].ID != id) {
			l.add(tip{id, busy || l.Busy || !maps.Equal(after, l.Visits)})
		}
		l.Branch, l.Visits, l.Busy = branch, before, busy
		return nil
	})
}

// add forgets the oldest tip, unless that is the last doubt before the next.
func (l *ledger) add(t tip) {
	if l.Tips = append(l.Tips, t); len(l.Tips) <= maxTips {
		return
	}
	if l.Tips[0].Doubted && !l.Tips[1].Doubted {
		l.Tips = slices.Delete(l.Tips, 1, 2)
	} else {
		l.Tips = l.Tips[1:]
	}
}

// served returns the versions of a file that came to the branch with no sandbox's
// help. A version that a sandbox may have pushed taints those that follow, since
// they build on it, until one comes that is known to be good.
func (l *ledger) served(find func(gitrepo.ID) (gitrepo.TreeEntry, bool), good func(gitrepo.TreeEntry) bool) (versions []gitrepo.TreeEntry) {
	tainted := false
	for _, t := range l.Tips {
		switch entry, ok := find(gitrepo.ParseID(t.ID)); {
		case ok && (slices.Contains(versions, entry) || good(entry)):
			tainted = false
		case t.Doubted:
			tainted = true
		case ok && !tainted:
			versions = append(versions, entry)
		}
	}
	return versions
}
