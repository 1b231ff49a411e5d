//go:build linux

package limits

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func TestBudgetHoldsABusyProcessToItsShare(t *testing.T) {
	for _, cpus := range []float64{0.2, 0.5, 1.5} {
		account := budget{cpus: cpus}
		var used, clock, pause time.Duration
		for range 500 {
			// Two threads run whenever they are not paused.
			used, clock = used+2*cpuPeriod, clock+cpuPeriod+pause
			pause = account.charge(used, cpuPeriod+pause)
		}
		if share := float64(used) / float64(clock); share < 0.95*cpus || share > 1.05*cpus {
			t.Errorf("with a limit of %v it got %.2f", cpus, share)
		}
	}
}

func TestAProcessCannotForgeItsFiguresByItsName(t *testing.T) {
	p, ok := parseStat(7, []byte("7 (a) S 1 1) R 5 7 7 0 -1 0 0 0 0 0 1 2 3 4 20 0 6 0 100 4096 9 0"))
	if want := (process{pid: 7, parent: 5, threads: 6, running: true, cpu: 10 * tick, resident: 9 * int64(os.Getpagesize())}); !ok || p != want {
		t.Errorf("got %+v, want %+v", p, want)
	}
}

// A folder of plain files stands in for the kernel's.
func TestCgroupIsMadeBesideTheCallers(t *testing.T) {
	parent := t.TempDir()
	home := filepath.Join(parent, "terminal.scope")
	set := func(dir, name, value string) {
		t.Helper()
		if err := writeSetting(dir, [2]string{name, value}); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Mkdir(home, 0o755); err != nil {
		t.Fatal(err)
	}
	limits := Limits{Memory: 1 << 20, CPUs: 0.5}
	if g := joinCgroup(home, limits, os.Getpid()); g != nil {
		t.Fatalf("with nothing delegated, got %+v", g)
	}
	before := delegated(home)
	set(parent, "cgroup.subtree_control", "io memory pids\n")
	if after := delegated(home); before != nil || !slices.Equal(after, []string{"memory", "pids"}) {
		t.Errorf("delegated: %v, then %v", before, after)
	}
	g := joinCgroup(home, limits, os.Getpid())
	if g == nil || !slices.Equal(g.controllers, []string{"memory"}) || readSetting(g.dir, "memory.max") != "1048576" || g.killedForMemory() {
		t.Fatalf("got %+v", g)
	}
	set(g.dir, "memory.events", "oom 1\noom_kill 1\n")
	if !g.killedForMemory() {
		t.Error("a kill went unseen")
	}
	set(home, "memory.max", "4096\n")
	if g := joinCgroup(home, limits, os.Getppid()); g != nil {
		t.Errorf("it left a group that has a limit, for %s", g.dir)
	}
}
