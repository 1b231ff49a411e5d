//go:build linux

package cluster

import (
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"paddock/test/rig"
)

// newCgroups makes a group in each hierarchy, and removes it with all below it
// when the test ends.
func (c *Cluster) newCgroups() (dirs []string) {
	c.t.Helper()
	c.t.Cleanup(func() {
		rig.Eventually(c.t, "the cluster's cgroups go", func() bool { return !slices.ContainsFunc(dirs, stays) })
	})
	name := "paddock-rig-" + rand.Text()
	for _, parent := range c.parentCgroups() {
		dir := filepath.Join(parent, name)
		c.check(os.Mkdir(dir, 0o755))
		dirs = append(dirs, dir)
		// A group weighs as one process, and a cluster is about eight busy ones. Few hierarchies have either file.
		_ = os.WriteFile(filepath.Join(dir, "cpu.shares"), []byte("8192"), 0)
		_ = os.WriteFile(filepath.Join(dir, "cpu.weight"), []byte("800"), 0)
		// A new cpuset of version 1 takes no process until it has these.
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
			if value, err := os.ReadFile(filepath.Join(parent, file)); err == nil {
				c.check(os.WriteFile(filepath.Join(dir, file), value, 0))
			}
		}
	}
	return dirs
}

// parentCgroups are this process's own in version 1, so their limits still hold.
// In version 2 only the top may have both processes and children with controllers.
func (c *Cluster) parentCgroups() (dirs []string) {
	mounts, err := os.ReadFile("/proc/self/mounts")
	c.check(err)
	own, err := os.ReadFile("/proc/self/cgroup")
	c.check(err)
	for mount := range strings.Lines(string(mounts)) {
		fields := strings.Fields(mount)
		place, kind, options := fields[1], fields[2], strings.Split(fields[3], ",")
		if !strings.HasPrefix(place, "/sys/fs/cgroup") {
			continue
		}
		if kind == "cgroup2" {
			dirs = append(dirs, place)
		}
		for line := range strings.Lines(string(own)) {
			parts := strings.SplitN(strings.TrimSpace(line), ":", 3)
			if first, _, _ := strings.Cut(parts[1], ","); kind == "cgroup" && slices.Contains(options, first) {
				dirs = append(dirs, filepath.Join(place, parts[2]))
			}
		}
	}
	return dirs
}

// stays removes a group and all below it, and reports whether it is still there.
func stays(top string) bool {
	var all []string
	_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			all = append(all, path)
		}
		return nil
	})
	for _, dir := range slices.Backward(all) {
		_ = syscall.Rmdir(dir) // the last look decides
	}
	_, err := os.Stat(top)
	return err == nil
}
