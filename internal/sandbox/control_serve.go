package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"paddock/internal/control"
	"paddock/internal/fault"
	"paddock/internal/journal"
	"paddock/internal/terminal"
	"paddock/internal/wire"
)

const (
	// endPatience bounds a wait for the other side to finish what takes it moments.
	endPatience = 5 * time.Second
	// stopPatience also covers the clean-ups, which may walk a large project.
	stopPatience = 2 * time.Minute
)

// Serve starts a sandbox that has no command of its own, calls ready with its
// name, and keeps it up until Stop, a signal or a limit ends it.
func Serve(ctx context.Context, options Options, ready func(name string) error) error {
	s, signal, err := startInterruptibly(ctx, options)
	if err != nil {
		return err
	}
	if signal != 0 {
		return fault.Exit(terminal.Signalled(signal).Code)
	}
	s.control.lingers = true
	s.record(journal.Event{Kind: journal.KindStart, Decision: journal.Allow, Target: s.Name})
	if err = ready(s.Name); err == nil {
		err = s.await()
	}
	s.terminate()
	s.recordExit(s.Name, fault.Code(err))
	closeErr := s.Close()
	if closeErr != nil {
		s.warnf("%v", closeErr)
	}
	s.control.part()
	return errors.Join(err, closeErr)
}

// await returns when the sandbox should end.
func (s *Sandbox) await() error {
	for {
		select {
		case <-s.ctx.Done():
			return s.limitReached()
		case <-s.instance.Done():
			return terminal.ErrGone
		case signal := <-terminal.Catch():
			if terminal.Ends(signal) {
				s.end(errStopped)
			}
		}
	}
}

// terminate gives every process inside the chance to end by itself. Close deals
// with whatever goes wrong here.
func (s *Sandbox) terminate() {
	channel, err := s.instance.Channel()
	if err != nil {
		return
	}
	conn, err := wire.HostEnd(channel)
	if err != nil {
		return
	}
	defer conn.Close()
	defer time.AfterFunc(endPatience, func() { _ = conn.Close() }).Stop()
	if conn.Send(wire.Command{TerminateAll: true}) == nil {
		files, _ := conn.Receive(&wire.Report{})
		wire.CloseAll(files)
	}
}

// serveStop ends the sandbox, and tells the client what it says as it closes.
func (s *Sandbox) serveStop(stream *control.Stream) error {
	s.notef("sandbox %s is being stopped by `paddock stop`", s.Name)
	remarks, leave := s.control.listen()
	defer leave()
	s.end(errStopped)
	passOn(stream, remarks, s.control.closed)
	return nil
}

// Stop ends a running sandbox, and returns once it is gone. Its last words, such
// as which files were moved aside, go to stderr.
func Stop(target control.Record, stderr io.Writer) error {
	stream, err := target.Insist(opStop, nil)
	if err != nil {
		return err
	}
	defer stream.Close()
	overdue := time.AfterFunc(stopPatience, func() { _ = stream.Close() })
	speech := &voice{out: stderr}
	defer speech.release()
	err = speech.hear(stream)
	switch {
	case !overdue.Stop():
		return fault.New("sandbox "+target.Name+" does not stop", fmt.Sprintf("end it with `kill -KILL %d`", target.PID))
	case errors.Is(err, io.EOF), errors.Is(err, control.ErrEnded):
		return nil
	}
	return err
}
