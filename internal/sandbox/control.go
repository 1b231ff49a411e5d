package sandbox

import (
	"errors"
	"path/filepath"
	"sync"
	"time"

	"paddock/internal/control"
)

const (
	opExec = "exec"
	opStop = "stop"
	// partingPatience is how long clients have to take their last messages.
	partingPatience = time.Second
	// maxBacklog bounds the lines that wait for one client.
	maxBacklog = 4 * maxLines
)

// errStopped is the cause of an end that the user asked for.
var errStopped = errors.New("the sandbox was stopped")

type controlPart struct {
	claim  *control.Claim
	server control.Server
	// others is how many names were taken, by the living or the dead, before this one.
	others int
	// closed is closed when the sandbox has nothing more to say.
	closed chan struct{}
	// lingers leaves it to Serve to part from the clients, with Close's errors.
	lingers bool

	mu       sync.Mutex
	audience map[chan remark]bool
}

// remark is a line of paddock's speech, on its way to another process.
type remark struct {
	Rank int
	Text string
}

// handle has handler serve op on the control socket. Call it before startControl.
// A handler that streams must return when s.ctx ends.
func (s *Sandbox) handle(op string, handler control.Handler) { s.control.server.Handle(op, handler) }

func (s *Sandbox) claimName() error {
	s.control.others = control.Count(s.Env)
	claim, err := control.NewClaim(s.Env, s.Name, s.Project, s.program())
	if err != nil {
		return err
	}
	s.Name, s.control.claim, s.control.closed = claim.Name, claim, make(chan struct{})
	s.voice.overhear(s.control.broadcast)
	s.onClose(func() error {
		err := claim.Release()
		if !s.control.lingers {
			s.control.part()
		}
		return err
	})
	return nil
}

// sweepNames removes what dead sandboxes left in the run folder. The guard has just
// counted the living, which mostly spares a second look at each of them.
func (s *Sandbox) sweepNames() error {
	if s.control.others > s.guard.Living() {
		_, _ = control.Sweep(s.Env, false) // what stays is harmless, and `paddock clean` says why it does
	}
	return nil
}

// program names the main command. Its arguments may hold secrets, and are never stored.
func (s *Sandbox) program() string {
	if len(s.Command) == 0 {
		return ""
	}
	return filepath.Base(s.Command[0])
}

func (s *Sandbox) startControl() error {
	s.handle(opExec, s.serveExec)
	s.handle(opStop, s.serveStop)
	s.onClose(s.control.server.Stop)
	return s.control.server.Serve(s.control.claim)
}

// part lets the clients that are still there hear the end.
func (c *controlPart) part() {
	close(c.closed)
	c.server.Wait(partingPatience)
}

// listen returns all that the sandbox says from now on, until leave is called.
func (c *controlPart) listen() (remarks chan remark, leave func()) {
	remarks = make(chan remark, maxBacklog)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.audience == nil {
		c.audience = map[chan remark]bool{}
	}
	c.audience[remarks] = true
	return remarks, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.audience, remarks)
	}
}

func (c *controlPart) broadcast(rank int, unsafeText string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for remarks := range c.audience {
		// Notices leave half of the room to warnings. The log has what is dropped.
		if len(remarks) < maxBacklog/2*(rank+1) {
			remarks <- remark{rank, unsafeText}
		}
	}
}

// passOn sends remarks to a client until done is closed, and then those that are left.
func passOn(stream *control.Stream, remarks <-chan remark, done <-chan struct{}) {
	for {
		select {
		case r := <-remarks:
			_ = stream.Send(r) // a client that has left misses nothing
		case <-done:
			for range len(remarks) {
				_ = stream.Send(<-remarks)
			}
			return
		}
	}
}

// hear says the remarks on stream, and returns the error that ends them.
func (v *voice) hear(stream *control.Stream) error {
	for {
		var r remark
		if err := stream.Receive(&r); err != nil {
			return err
		}
		if r.Rank > 0 || !v.quiet {
			v.say(r.Rank, r.Text)
		}
	}
}
