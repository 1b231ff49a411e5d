package sandbox

import (
	"paddock/internal/fault"
	"paddock/internal/journal"
)

type logPart struct {
	writer *journal.Writer
}

func (s *Sandbox) openLog() error {
	store := journal.StoreOf(s.Env)
	writer, err := store.Create(s.Project, s.Name)
	if err != nil {
		return fault.Wrap(err, "cannot start the log", "make "+s.Env.Tilde(store.Dir)+" writable, or set XDG_STATE_HOME")
	}
	s.log.writer = writer
	s.onClose(writer.Close)
	return nil
}

// record adds an event to the sandbox's log. Any goroutine may call it.
func (s *Sandbox) record(event journal.Event) {
	if s.log.writer == nil {
		return
	}
	if err := s.log.writer.Record(event); err != nil {
		s.warnf("the log is missing events: %v", err)
	}
}
