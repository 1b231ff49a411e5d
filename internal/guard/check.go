package guard

import (
	"iter"
	"path"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"paddock/internal/kernel"
)

// share is small enough that no processor waits long for another at the end.
const share = 64

// stale returns the folders that are not as they were listed. It is nearly all that
// a large project adds to a start and to an exit, so it runs on several processors.
func (t *tree) stale() []string {
	const sharesForAThread, mostThreads = 3, 8
	var shares []iter.Seq2[string, folder]
	for some := range slices.Chunk(t.inOrder(), share) {
		shares = append(shares, func(yield func(string, folder) bool) {
			for _, f := range some {
				if !yield(f.rel, *f.folder) {
					return
				}
			}
		})
	}
	for from := 0; from < len(t.shelf.at); from += share {
		shares = append(shares, t.shelf.between(from, min(from+share, len(t.shelf.at))))
	}
	found := make([][]string, len(shares))
	var taken atomic.Int64
	work := func() {
		// Without a descriptor every folder counts as changed, and its listing says why.
		top, err := openAt(unix.AT_FDCWD, t.root, kernel.PathOnly|unix.O_DIRECTORY)
		if err != nil {
			top = -1
		}
		defer unix.Close(top)
		for i := int(taken.Add(1)) - 1; i < len(shares); i = int(taken.Add(1)) - 1 {
			found[i] = differing(top, shares[i])
		}
	}
	var helpers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), mostThreads, len(shares)/sharesForAThread) - 1 {
		helpers.Go(elsewhere(work))
	}
	work()
	helpers.Wait()
	return slices.Concat(found...)
}

func differing(top int, folders iter.Seq2[string, folder]) (stale []string) {
	var st unix.Stat_t
	dir, opened := top, ""
	leave := func() {
		if dir != top && dir >= 0 {
			_ = unix.Close(dir)
		}
	}
	defer leave()
	for rel, f := range folders {
		parent, base := path.Split(rel)
		if parent != opened {
			leave()
			if dir, opened = top, parent; parent != "" {
				dir, _ = openAt(top, parent, kernel.PathOnly|unix.O_DIRECTORY)
			}
		}
		if f.changed == 0 || unix.Fstatat(dir, base, &st, unix.AT_SYMLINK_NOFOLLOW) != nil || st.Ino != f.inode || st.Ctim.Nano() != f.changed {
			stale = append(stale, rel)
		}
	}
	return stale
}
