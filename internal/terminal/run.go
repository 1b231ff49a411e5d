// Package terminal runs a command in a sandbox as if there were no sandbox:
// with this process's streams, signals, job control and exit code.
//
// The command never gets the user's terminal, only one of the sandbox's own,
// so it cannot type into the user's shell or keep reading after its end. What
// it prints is passed on unfiltered, escape sequences included.
package terminal

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/fault"
	"paddock/internal/wire"
)

// grace is how long a command has between SIGTERM and SIGKILL, and then how long
// the guest has to confirm its end.
const grace = 2 * time.Second

// ErrGone means that the sandbox ended before it reported the command's exit.
var ErrGone = errors.New("the sandbox ended while the command ran")

// Options describes a command.
type Options struct {
	Argv, Env []string
	Dir       string
	// Whole makes Ctrl-Z stop everything in the sandbox, as it must when this
	// process is the supervisor.
	Whole bool
	// SameBuild says that the guest is known to run this very program.
	SameBuild bool
	// Screen, if set, is told when a program takes or gives back the screen, and
	// whether the user's terminal is raw.
	Screen func(taken, raw bool)
	// Overhear, if set, is given what the command prints on the terminal, and its
	// errors if they go to a pipe or a socket. It must not keep the bytes.
	Overhear func(unsafeOutput []byte)
}

// report is a message from the guest, or the end of them.
type report struct {
	wire.Report
	files []*os.File
	err   error
}

// session is one command, seen from outside.
type session struct {
	Options
	conn *wire.Conn
	// user is nil if no stream is a terminal; relay, until the command has started.
	user  *userTerminal
	relay *relay
	tap   *tap

	stopped, stopAsked, interrupted bool
}

// Run runs a command over channel, which it closes, on this process's stdin,
// stdout and stderr. If ctx ends it ends the command. It calls Catch.
func Run(ctx context.Context, channel *os.File, options Options) (Result, error) {
	Catch()
	conn, err := wire.HostEnd(channel)
	if err != nil {
		return Result{}, err
	}
	defer conn.Close()
	if options.SameBuild {
		conn.SameBuild()
	}
	s := &session{Options: options, conn: conn}
	if s.user, err = findTerminal(); err != nil {
		return Result{}, err
	}
	defer s.user.close()
	s.tap = startTap(s.Overhear)
	defer s.tap.finish(ctx)
	if err := s.send(); err != nil {
		return Result{}, err
	}
	last, err := s.follow(ctx)
	result := Result{Code: last.Status.ExitStatus(), Overheard: s.tap != nil || s.user != nil && s.user.streams[unix.Stderr]}
	if last.Status.Signaled() {
		result.Code = signalBase + int(last.Status.Signal())
	}
	typed := s.finishRelay(ctx, err != nil || last.Status.Signaled())
	if last.Status.Signaled() && last.Status.Signal() == unix.SIGINT {
		result.interrupted, result.unheard = s.interrupted || typed, !s.interrupted
	}
	switch {
	case err != nil:
		return Result{}, err
	case last.State == wire.Failed:
		return Result{}, startFailure(last, &s.Options)
	case last.Errno != 0 && last.Errno != unix.EPIPE:
		return result, fault.Wrap(last.Errno, "cannot write the command's output", "send it somewhere else, or make room")
	}
	return result, nil
}

func (s *session) send() error {
	command := wire.Command{Argv: s.Argv, Env: s.Env, Dir: s.Dir, Terminal: s.user.describe()}
	var files []*os.File
	for i, f := range []*os.File{os.Stdin, os.Stdout, os.Stderr} {
		if command.Terminal != nil && command.Terminal.Streams[i] {
			continue
		}
		if info, err := f.Stat(); err == nil && info.IsDir() {
			return fault.New(f.Name()+" is a folder, which would open the host's disk to the sandbox", "redirect it from a file or a pipe")
		}
		files = append(files, s.tap.stream(f))
	}
	command.Inherited = inherited()
	if err := s.conn.Send(command, files...); err != nil {
		return errors.Join(ErrGone, err)
	}
	return nil
}

// follow passes signals in until the final report comes out.
func (s *session) follow(ctx context.Context) (wire.Report, error) {
	reports, done := make(chan report), make(chan struct{})
	defer close(done)
	go s.receive(reports, done)
	var (
		ended   = ctx.Done()
		overdue <-chan time.Time
		killed  bool
		blocked <-chan syscall.Signal
	)
	for {
		select {
		case r := <-reports:
			switch {
			case r.err != nil:
				return wire.Report{}, ErrGone
			case r.State == wire.Started && s.user != nil && s.relay == nil && len(r.files) == 1:
				var err error
				if s.relay, err = startRelay(s.user, r.files[0], r.Far, s.Screen, s.Overhear); err != nil {
					return wire.Report{}, fault.Wrap(err, "cannot use the sandbox's terminal", "redirect stdin, stdout and stderr")
				}
				blocked = s.relay.blocked
				continue
			case r.State == wire.Stopped:
				s.stopped = true
				// Unless the user is there to continue it, a command that stops itself
				// must not stop its supervisor, and with it the clock of a time limit.
				if ctx.Err() == nil && (s.stopAsked || s.relay.isRaw()) {
					s.suspend(unix.SIGTSTP, !s.stopAsked)
				}
			}
			wire.CloseAll(r.files)
			if r.State == wire.Exited || r.State == wire.Failed {
				return r.Report, nil
			}
		case signal := <-caught.signals:
			s.forward(signal.(syscall.Signal))
		case signal := <-blocked:
			if !inFront(s.user.fd) && ctx.Err() == nil {
				s.suspend(signal, true)
			}
		case <-ended:
			ended, overdue = nil, time.After(grace)
			s.order(wire.SignalProcess, unix.SIGTERM)
			s.order(wire.Thaw, 0)
		case <-overdue:
			if killed {
				return wire.Report{}, ErrGone
			}
			killed, overdue = true, time.After(grace)
			s.order(wire.SignalProcess, unix.SIGKILL)
		}
	}
}

func (s *session) receive(reports chan<- report, done <-chan struct{}) {
	for {
		var r report
		r.files, r.err = s.conn.Receive(&r.Report)
		select {
		case reports <- r:
		case <-done:
			wire.CloseAll(r.files)
			return
		}
		if r.err != nil {
			return
		}
	}
}

// order ignores a failure, which the next report shows as well.
func (s *session) order(verb wire.Verb, signal syscall.Signal) {
	_ = s.conn.Send(wire.Order{Verb: verb, Signal: signal})
}

func (s *session) forward(signal syscall.Signal) {
	switch signal {
	case unix.SIGPIPE: // paddock's own
	case unix.SIGWINCH:
		if s.relay != nil {
			s.relay.resize()
		} else {
			s.order(wire.SignalJob, signal)
		}
	case unix.SIGCONT:
		s.relay.resume()
	case unix.SIGTSTP:
		s.stopAsked = true
		if s.stopped {
			s.suspend(signal, false)
		} else {
			s.order(wire.SignalJob, signal)
		}
	case unix.SIGINT, unix.SIGQUIT, unix.SIGHUP:
		s.interrupted = s.interrupted || signal == unix.SIGINT
		s.order(wire.SignalJob, signal)
	default:
		s.order(wire.SignalProcess, signal)
	}
	if s.stopped && (Ends(signal) || signal == unix.SIGCONT) {
		s.stopped = false
		s.order(wire.Thaw, 0)
	}
}

// suspend stops the command and this process, until the shell continues them.
func (s *session) suspend(signal syscall.Signal, group bool) {
	freeze := wire.FreezeJob
	if s.Whole {
		freeze = wire.FreezeAll
	}
	s.order(freeze, 0)
	s.awaitOrders()
	s.relay.pause()
	suffer(signal, group)
	s.stopped, s.stopAsked = false, false
	s.relay.resume()
	s.order(wire.Thaw, 0)
}

// finishRelay shows the last output and gives the terminal back. It reports
// whether the last thing typed held Ctrl-C.
func (s *session) finishRelay(ctx context.Context, abrupt bool) bool {
	if s.relay == nil {
		return false
	}
	awaitOutput(ctx, s.relay.drain(abrupt))
	if !s.Whole {
		_ = s.conn.Send(wire.Order{Verb: wire.KeepTerminal}, s.relay.master)
	}
	return s.relay.close()
}

// awaitOutput gives up when told to end, so that a terminal or a pipe that takes no
// output cannot keep paddock from ending.
func awaitOutput(ctx context.Context, drained <-chan struct{}) {
	var overdue <-chan time.Time
	for ended, waiting := ctx.Done(), true; waiting; {
		select {
		case <-drained:
			waiting = false
		case <-overdue:
			waiting = false
		case <-ended:
			ended, overdue = nil, time.After(grace)
		case signal := <-caught.signals:
			waiting = !Ends(signal)
		}
	}
}
