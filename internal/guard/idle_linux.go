package guard

import (
	"bytes"
	"os"
	"time"
)

// idleness tells who made a change, as far as that can be told: the kernel does
// not say which process did, but if no thread inside has run, none of them did.
type idleness struct {
	// proc is the sandbox's own /proc.
	proc *os.File
	// reading is the last one, or nil if something was running.
	reading []byte
	since   time.Time
}

// after reports whether nothing inside has run from before then until now.
func (i *idleness) after(then time.Time) bool {
	return i.reading != nil && i.since.Before(then) && i.sample() && i.since.Before(then)
}

// sample reports whether nothing inside is running.
func (i *idleness) sample() bool {
	reading := i.take()
	if !bytes.Equal(reading, i.reading) {
		i.reading, i.since = reading, time.Now()
	}
	return reading != nil
}

// take lists every thread with the number of times that it has been scheduled.
// A process that came and went in between moved its parent's count.
func (i *idleness) take() (reading []byte) {
	const maxThreads = 256
	if i.proc == nil {
		return nil
	}
	proc, threads := handlePath(i.proc), 0
	processes, _ := os.ReadDir(proc)
	for _, process := range processes {
		if c := process.Name()[0]; c < '0' || c > '9' {
			continue
		}
		dir := proc + "/" + process.Name() + "/task/"
		tasks, err := os.ReadDir(dir)
		if threads += len(tasks); err != nil || threads > maxThreads {
			return nil
		}
		for _, task := range tasks {
			status, _ := os.ReadFile(dir + task.Name() + "/status")
			_, state, _ := bytes.Cut(status, []byte("\nState:\t"))
			_, counts, ok := bytes.Cut(state, []byte("\nvoluntary_ctxt_switches:"))
			if !ok || !bytes.ContainsAny(state[:1], "STZ") {
				return nil
			}
			reading = append(append(reading, task.Name()...), counts...)
		}
	}
	return reading
}
