package sandbox

import "paddock/internal/journal"

type logPart struct{}

func (s *Sandbox) openLog() error { return nil }

// record adds an event to the sandbox's log. Any goroutine may call it.
func (s *Sandbox) record(journal.Event) {}
