package limits

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	cgroupRoot   = "/sys/fs/cgroup"
	cgroupPrefix = "paddock-"
	// guestThreads is the room that a cgroup leaves for the first process inside.
	guestThreads = 32
)

// cgroup is a group made for one sandbox. A nil one has no controller.
type cgroup struct {
	dir, home   string
	controllers []string
}

// ownCgroup returns this process's folder in the unified hierarchy, or "".
func ownCgroup() string {
	text, _ := os.ReadFile("/proc/self/cgroup")
	for line := range strings.Lines(string(text)) {
		if name, ok := strings.CutPrefix(strings.TrimSpace(line), "0::/"); ok && !strings.Contains(name, "..") {
			return filepath.Join(cgroupRoot, name)
		}
	}
	return ""
}

// settings returns each controller's files and their values.
func settings(limits Limits) map[string][][2]string {
	all := map[string][][2]string{}
	if limits.Memory > 0 {
		all["memory"] = [][2]string{{"memory.max", strconv.FormatInt(limits.Memory, 10)}, {"memory.swap.max", "0"}}
	}
	if limits.CPUs > 0 {
		const period, least = 100_000, 1000
		all["cpu"] = [][2]string{{"cpu.max", fmt.Sprintf("%d %d", max(int(limits.CPUs*period), least), period)}}
	}
	if limits.PIDs > 0 {
		all["pids"] = [][2]string{{"pids.max", strconv.Itoa(limits.PIDs + guestThreads)}}
	}
	return all
}

// joinCgroup moves pid into a new group with what controllers can be had. A
// group with processes can have no children with controllers, so the new one is
// usually a sibling of home.
func joinCgroup(home string, limits Limits, pid int) *cgroup {
	for _, parent := range []string{home, filepath.Dir(home)} {
		// To leave a group that has limits would be to shed them.
		if home == "" || (parent != home && limited(home)) {
			break
		}
		g := &cgroup{dir: filepath.Join(parent, cgroupPrefix+strconv.Itoa(pid)), home: home}
		offered := strings.Fields(readSetting(parent, "cgroup.subtree_control"))
		if len(offered) == 0 || os.Mkdir(g.dir, 0o755) != nil {
			continue
		}
		sweep(parent)
		for controller, files := range settings(limits) {
			if slices.Contains(offered, controller) && writeSetting(g.dir, files[0]) == nil {
				g.controllers = append(g.controllers, controller)
				for _, file := range files[1:] {
					_ = writeSetting(g.dir, file) // a kernel without swap has no such file
				}
			}
		}
		if len(g.controllers) > 0 && writeSetting(g.dir, [2]string{"cgroup.procs", strconv.Itoa(pid)}) == nil {
			return g
		}
		_ = syscall.Rmdir(g.dir)
	}
	return nil
}

func limited(dir string) bool {
	return slices.ContainsFunc([]string{"memory.max", "memory.high", "cpu.max"}, func(name string) bool {
		value := readSetting(dir, name)
		return value != "" && !strings.HasPrefix(value, "max")
	})
}

// sweep removes the groups of supervisors that were killed.
func sweep(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if number, ok := strings.CutPrefix(entry.Name(), cgroupPrefix); ok {
			if pid, err := strconv.Atoi(number); err == nil && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
				_ = syscall.Rmdir(filepath.Join(parent, entry.Name())) // one that is in use stays
			}
		}
	}
}

func readSetting(dir, name string) string {
	text, _ := os.ReadFile(filepath.Join(dir, name))
	return string(text)
}

func writeSetting(dir string, setting [2]string) error {
	return os.WriteFile(filepath.Join(dir, setting[0]), []byte(setting[1]), 0o644)
}

func (g *cgroup) has(controller string) bool {
	return g != nil && slices.Contains(g.controllers, controller)
}

func (g *cgroup) killedForMemory() bool {
	for line := range strings.Lines(readSetting(g.dir, "memory.events")) {
		if count, ok := strings.CutPrefix(strings.TrimSpace(line), "oom_kill "); ok {
			return count != "0"
		}
	}
	return false
}

// leave takes the first process back out, and removes the group. Killed
// processes take a moment to go; a group that outstays that is swept later.
func (g *cgroup) leave(pid int) {
	if g == nil {
		return
	}
	_ = writeSetting(g.home, [2]string{"cgroup.procs", strconv.Itoa(pid)})
	for range 20 {
		if !errors.Is(syscall.Rmdir(g.dir), syscall.EBUSY) {
			return
		}
		time.Sleep(time.Millisecond)
	}
}
