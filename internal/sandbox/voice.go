package sandbox

import (
	"fmt"
	"io"
	"sync"

	"paddock/internal/fault"
)

// maxLines bounds what a flood from inside can make paddock print or hold.
const maxLines = 60

// voice is paddock's speech on stderr: escaped, never repeated, bounded, and
// held back while a program draws the screen.
type voice struct {
	out   io.Writer
	quiet bool

	mu      sync.Mutex
	said    map[string]bool
	holding bool
	raw     bool
	held    []string
	// counts has the lines so far that were notices, and warnings. They are
	// bounded apart so that a flood of refusals cannot crowd a warning out.
	counts  [2]int
	dropped int
	// drawn is set once a program has taken the screen.
	drawn bool
	// listener hears every line, repeats included, as soon as it is said.
	listener func(rank int, unsafeText string)
}

// overhear sets the listener, which must not block.
func (v *voice) overhear(listener func(rank int, unsafeText string)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.listener = listener
}

// notef tells the user something that --quiet leaves out.
func (s *Sandbox) notef(format string, args ...any) {
	if !s.voice.quiet {
		s.voice.say(0, fmt.Sprintf(format, args...))
	}
}

// warnf tells the user something that they must hear, even with --quiet.
func (s *Sandbox) warnf(format string, args ...any) {
	s.voice.say(1, fmt.Sprintf(format, args...))
}

func (v *voice) say(rank int, unsafeText string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.listener != nil {
		v.listener(rank, unsafeText)
	}
	line := "paddock: " + fault.Escape(unsafeText)
	switch {
	case v.said[line]:
		return
	case v.counts[rank] >= maxLines:
		v.dropped++
		return
	case v.said == nil:
		v.said = map[string]bool{}
	}
	v.said[line] = true
	v.counts[rank]++
	v.held = append(v.held, line)
	v.flush()
}

// screen is told when a program takes or gives back the screen, and when the
// user's terminal is raw, so that a line needs its own carriage return.
func (v *voice) screen(taken, raw bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.holding, v.raw, v.drawn = taken, raw, v.drawn || taken
	v.flush()
}

func (v *voice) screenWasTaken() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.drawn
}

// release says whatever is left.
func (v *voice) release() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.holding, v.raw = false, false
	if v.dropped > 0 {
		v.held = append(v.held, fmt.Sprintf("paddock: %d more messages were left out; see `paddock log`", v.dropped))
		v.dropped = 0
	}
	v.flush()
}

func (v *voice) flush() {
	if v.holding || v.out == nil {
		return
	}
	end := "\n"
	if v.raw {
		end = "\r\n"
	}
	for _, line := range v.held {
		_, _ = io.WriteString(v.out, line+end)
	}
	v.held = nil
}
