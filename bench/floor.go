package main

import (
	"io/fs"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"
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
		var group sync.WaitGroup
		threads := runtime.GOMAXPROCS(0)
		for i := range threads {
			group.Go(func() {
				var st unix.Stat_t
				for _, f := range folders[i*len(folders)/threads : (i+1)*len(folders)/threads] {
					_ = unix.Fstatat(f.above, f.name, &st, unix.AT_SYMLINK_NOFOLLOW) // the walk has just found it
				}
			})
		}
		group.Wait()
	}
	return contender{name: "only its folders' stat calls", sample: func() float64 {
		began := time.Now()
		pass()
		pass()
		return time.Since(began).Seconds() * 1000
	}}
}
