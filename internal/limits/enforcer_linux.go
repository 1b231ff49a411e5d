package limits

import (
	"os"
	"sync"
	"time"

	"paddock/internal/fault"
)

const (
	quickest, slowest = 10 * time.Millisecond, 200 * time.Millisecond
	// fastestGrowth is the bytes a second that the pace of looking allows for.
	fastestGrowth = 4 << 30
)

// Enforcer holds one sandbox to its limits.
type Enforcer struct {
	limits Limits
	target Target
	report func(Breach)
	// group is nil where no cgroup could be had.
	group *cgroup

	mu       sync.Mutex
	tree     tree
	reported map[string]bool

	stop    chan struct{}
	running sync.WaitGroup
}

// Start begins to enforce limits, before any command runs. It reports each
// limit at most once. RLIMIT_NPROC is the caller's to set.
func Start(limits Limits, target Target, report func(Breach)) (*Enforcer, error) {
	e := &Enforcer{limits: limits, target: target, report: report, tree: newTree(target.PID), reported: map[string]bool{}, stop: make(chan struct{})}
	if !target.Begun {
		e.group = joinCgroup(ownCgroup(), limits, target.PID)
	}
	if limits.CPUs > 0 {
		if err := e.startCPU(); err != nil {
			e.Close()
			return nil, err
		}
	}
	if limits.Memory > 0 || limits.PIDs > 0 {
		e.running.Go(func() {
			defer fault.Contain(target.Panicked)
			for wait := quickest; e.sleep(wait); {
				began := time.Now()
				// Looking at thousands of processes must not take a whole processor.
				wait = max(e.Check(), 4*time.Since(began))
			}
		})
	}
	return e, nil
}

// sleep reports whether the wait ran its course.
func (e *Enforcer) sleep(wait time.Duration) bool {
	select {
	case <-e.stop:
		return false
	case <-time.After(wait):
		return true
	}
}

// Check looks at the sandbox now, and returns how soon to look again.
func (e *Enforcer) Check() time.Duration {
	e.mu.Lock()
	defer e.mu.Unlock()
	wait, processes := slowest, e.tree.processes()
	if limit := e.limits.Memory; limit > 0 && e.group.has("memory") {
		if e.group.killedForMemory() {
			e.breach(Breach{Key: "memory", Used: limit, Fatal: true})
		}
	} else if limit > 0 {
		used := e.memory(processes, limit)
		if used > limit {
			e.breach(Breach{Key: "memory", Used: used, Fatal: true})
		}
		wait = min(wait, max(quickest, time.Duration(float64(limit-used)/fastestGrowth*float64(time.Second))))
	}
	if limit := e.limits.PIDs; limit > 0 {
		tasks := 0
		for _, p := range processes {
			if p.pid != e.target.PID {
				tasks += p.threads
			}
		}
		// RLIMIT_NPROC does not bind root.
		exempt := e.target.Begun || os.Getuid() == 0 && !e.group.has("pids")
		if tasks > limit || (tasks == limit && !exempt) {
			e.breach(Breach{Key: "pids", Used: int64(tasks), Fatal: exempt})
		}
		if exempt && !e.target.Begun {
			wait = quickest
		}
	}
	return wait
}

func (e *Enforcer) breach(b Breach) {
	if !e.reported[b.Key] {
		e.reported[b.Key] = true
		e.report(b)
	}
}

// Close stops enforcing. Call it once the sandbox's commands have ended.
func (e *Enforcer) Close() {
	close(e.stop)
	e.running.Wait()
	e.mu.Lock()
	defer e.mu.Unlock()
	e.group.leave(e.target.PID)
	for _, dir := range e.target.Scratch {
		_ = dir.Close()
	}
	e.target.Scratch = nil
}
