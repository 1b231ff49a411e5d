package main

import (
	"io/fs"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/kernel/cpus"
)

// barePasses samples the least that the guard could add to a run in a project: one
// look at each folder for the start and one for the exit, on all processors, with
// the folders above them open already and nothing else to do.
func (l *lab) barePasses(project string) contender {
	type folder struct {
		above int
		name  string
	}
	var folders []folder
	opened := map[string]int{}
	err := filepath.WalkDir(project, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		if entry.Name() == ".git" {
			return fs.SkipDir
		}
		above, ok := opened[filepath.Dir(path)]
		if !ok {
			if above, err = unix.Open(filepath.Dir(path), unix.O_PATH|unix.O_CLOEXEC, 0); err != nil {
				return err
			}
			opened[filepath.Dir(path)] = above
			l.t.Cleanup(func() { _ = unix.Close(above) })
		}
		folders = append(folders, folder{above, entry.Name()})
		return nil
	})
	if err != nil {
		l.t.Fatalf("%v", err)
	}
	pass := func() {
		const share = 64
		var group sync.WaitGroup
		var taken atomic.Int64
		onEachProcessor(&group, func() {
			var st unix.Stat_t
			for to := int(taken.Add(share)); to-share < len(folders); to = int(taken.Add(share)) {
				for _, f := range folders[to-share : min(to, len(folders))] {
					_ = unix.Fstatat(f.above, f.name, &st, unix.AT_SYMLINK_NOFOLLOW) // the walk has just found it
				}
			}
		})
		group.Wait()
	}
	return contender{name: "only its folders' stat calls", sample: func() float64 {
		began := time.Now()
		pass()
		pass()
		return time.Since(began).Seconds() * 1000
	}}
}

// onEachProcessor leaves the kernel no choice, which might put all on one.
func onEachProcessor(group *sync.WaitGroup, work func()) {
	all := cpus.Of(0)
	for i := range 64 * len(all) {
		var one cpus.Set
		if one[i/64] = all[i/64] & (1 << (i % 64)); one == (cpus.Set{}) {
			continue
		}
		group.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			_ = one.Give(0)   // it is one of this process's
			defer all.Give(0) //nolint:errcheck // and so are these
			work()
		})
	}
}
