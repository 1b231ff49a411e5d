package limits

import "time"

// Usage returns the processor time that the sandbox has used, and the bytes
// that count against its memory limit.
func (e *Enforcer) Usage() (cpu time.Duration, memory int64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	processes := e.tree.processes()
	for _, p := range processes {
		cpu += p.cpu
	}
	return cpu, e.memory(processes, 0)
}
