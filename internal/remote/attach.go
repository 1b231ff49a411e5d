package remote

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"paddock/internal/fault"
	"paddock/internal/remote/parcel"
	"paddock/internal/terminal"
)

const (
	// grace is how long a command has to end once it is told to.
	grace = 5 * time.Second
	ctrlC = 3
)

var errLost = errors.New("the connection to the server was lost")

func lostUnlessRefused(err error) error {
	if err == nil || refused(err) {
		return err
	}
	return fmt.Errorf("%w: %w", errLost, err)
}

// session is the command, seen from here.
type session struct {
	*Job
	process
	// onTerminal is set if the command has a terminal, and this one is raw.
	onTerminal bool
	// end stops following the command, for a reason.
	end context.CancelCauseFunc
	// started is closed once the command can be sent input and signals.
	started chan struct{}
	// away is set while the connection is down.
	away, interrupted atomic.Bool
	// stopped is why the command has been told to end.
	stopped atomic.Pointer[error]
	// gap is set once output may have been missed.
	gap bool
}

// attach runs the command on this process's streams.
func (j *Job) attach(ctx context.Context, r *record) (terminal.Result, error) {
	ctx, end := context.WithCancelCause(ctx)
	s := &session{Job: j, process: r.box.newProcess(), end: end, started: make(chan struct{})}
	request := s.starting(path.Join(r.Dir, j.relative(j.Env.Dir)), j.environment(), append([]string{"run"}, j.Command...)...)
	// A terminal has one output, so it would mix streams that the user has parted.
	if term.IsTerminal(0) && term.IsTerminal(1) && term.IsTerminal(2) {
		modes, err := term.MakeRaw(0)
		if err != nil {
			end(nil)
			return terminal.Result{}, fault.Wrap(err, "cannot use the terminal", "redirect stdin")
		}
		defer term.Restore(0, modes) //nolint:errcheck // it fails only on a terminal that is gone
		s.onTerminal, request["pty"] = true, terminalSize()
	}
	var steering sync.WaitGroup
	defer steering.Wait()
	defer end(nil)
	steering.Go(func() { s.passSignals(ctx) })
	go s.passInput(ctx)
	if limit := j.Policy.Limits.Time; limit.Value > 0 {
		defer time.AfterFunc(limit.Value, func() {
			s.stop(ctx, unix.SIGTERM, &fault.Error{
				Cause:  fmt.Sprintf("the sandbox was ended because the time limit was reached: %s (%s)", limit.Value, limit.Origin),
				Remedy: "raise that limit if the work needs more", Code: fault.CodeTimeLimit,
			})
		}).Stop()
	}
	code, err := s.followThrough(ctx, request)
	if why := s.stopped.Load(); why != nil {
		err = *why
	}
	switch broken := terminal.Signalled(unix.SIGPIPE); {
	case errors.Is(err, unix.EPIPE) && !errors.Is(err, errLost):
		return broken, nil
	case refused(err, "502", "unavailable"):
		return terminal.Result{}, fault.Wrap(err, "the command did not run to its end, since its sandbox was paused or ended",
			"stay online during a run; else ask the server's operator about a restart, or the team's greatest lifetime")
	case refused(err):
		return terminal.Result{}, fault.Wrap(err, "the command did not run to its end", "ask the server's operator about its limits and its log")
	case err == nil && s.gap && !s.onTerminal:
		err = fault.New(fmt.Sprintf("the command exited with %d, but what it printed while the connection was down is missing", code), "run it again if you need all of its output")
	case s.interrupted.Load() && code == terminal.Signalled(unix.SIGINT).Code:
		return terminal.Signalled(unix.SIGINT), nil
	}
	return terminal.Result{Code: code}, err
}

// followThrough starts the command, and finds it again whenever the connection drops.
func (s *session) followThrough(ctx context.Context, request object) (int, error) {
	begin := sync.OnceFunc(func() { close(s.started) })
	var dropped time.Time
	for method := "Start"; ; method, request = "Connect", (object{"process": object{"tag": s.tag}}) {
		code, err := s.follow(ctx, method, request, func(e event) error {
			if e.Start != nil {
				if begin(); s.away.Swap(false) {
					s.say("connected again; what was printed meanwhile is missing")
					s.resize(ctx)
				}
			}
			s.show(ctx, e)
			return nil
		})
		if method == "Connect" && refused(err, "not_found") {
			// It has ended meanwhile.
			err = s.call(ctx, http.MethodGet, "/files?path="+parcel.ExitFile, nil, &code, s.headers()...)
			if refused(err, "404") || err == nil && (code < 0 || code > 255) {
				err = &refusal{"ended", "it is no longer running, and left no exit code; the server may have been restarted"}
			}
		}
		if err == nil || refused(err) || ctx.Err() != nil {
			return code, err
		}
		if s.gap = true; !s.away.Swap(true) {
			dropped = time.Now()
			s.say("the connection dropped; trying again for " + lease.String() + ", or until Ctrl-C")
		}
		if time.Since(dropped) > lease {
			return 0, lostUnlessRefused(err)
		}
		if !pause(ctx, min(time.Since(dropped)+100*time.Millisecond, 2*time.Second)) {
			return 0, context.Cause(ctx)
		}
	}
}

// say speaks even on a raw terminal, and as often as need be.
func (s *session) say(text string) {
	if s.onTerminal {
		fmt.Fprint(os.Stderr, "\r\npaddock: "+text+"\r\n")
	} else {
		fmt.Fprintln(os.Stderr, "paddock: "+text)
	}
}

func (s *session) show(ctx context.Context, e event) {
	write := func(to *os.File, data []byte) (err error) {
		if len(data) > 0 {
			_, err = to.Write(data)
		}
		return err
	}
	if err := cmp.Or(write(os.Stdout, e.Data.Stdout), write(os.Stdout, e.Data.Pty), write(os.Stderr, e.Data.Stderr)); err != nil {
		s.stop(ctx, unix.SIGPIPE, fault.Wrap(err, "cannot write the command's output", "send it somewhere else, or make room"))
	}
}

// stop tells the command to end. What is left of it ends when the changes are fetched.
func (s *session) stop(ctx context.Context, signal syscall.Signal, why error) {
	if s.stopped.CompareAndSwap(nil, &why) {
		time.AfterFunc(grace, func() { s.end(why) })
		go s.signal(ctx, signal)
	}
}

func (s *session) awaitStart(ctx context.Context) bool {
	select {
	case <-s.started:
		return true
	case <-ctx.Done():
		return false
	}
}

func (s *session) signal(ctx context.Context, signal syscall.Signal) {
	if s.awaitStart(ctx) {
		// The stream shows a command or a server that is gone.
		_ = s.steer(ctx, "SendSignal", object{"signal": "SIGNAL_" + unix.SignalName(signal)})
	}
}

func terminalSize() object {
	columns, rows, _ := term.GetSize(1) // zero stands for unknown there too
	return object{"size": object{"cols": columns, "rows": rows}}
}

func (s *session) resize(ctx context.Context) {
	if s.onTerminal && s.awaitStart(ctx) {
		ctx, cancel := context.WithTimeout(ctx, keepalive)
		defer cancel()
		_ = s.steer(ctx, "Update", object{"pty": terminalSize()}) // it is sent again with the next connection
	}
}

func (s *session) passSignals(ctx context.Context) {
	for signals := terminal.Catch(); ; {
		select {
		case <-ctx.Done():
			return
		case got := <-signals:
			switch signal := got.(syscall.Signal); {
			case terminal.Ends(signal) && s.away.Load():
				s.end(errLost)
			case signal == unix.SIGWINCH:
				s.resize(ctx)
			case signal != unix.SIGPIPE && signal != unix.SIGTSTP && signal != unix.SIGCONT:
				s.interrupted.CompareAndSwap(false, signal == unix.SIGINT)
				go s.signal(ctx, signal)
			}
		}
	}
}

func (s *session) passInput(ctx context.Context) {
	if !s.awaitStart(ctx) {
		return
	}
	if !s.onTerminal {
		// Nobody knows whether a piece that failed has arrived, so neither way of going on is safe.
		if err := s.feed(ctx, afterOutage{ctx, s}, false); err != nil && !refused(err) && ctx.Err() == nil {
			s.stop(ctx, unix.SIGTERM, fault.New("the command was ended, since some of its input may be missing: "+err.Error(), "run it again"))
		}
		return
	}
	for buffer := make([]byte, 32<<10); ctx.Err() == nil; {
		n, err := os.Stdin.Read(buffer)
		typed := bytes.IndexByte(buffer[:n], ctrlC) >= 0
		s.interrupted.Store(typed)
		switch {
		case err != nil:
			s.signal(ctx, unix.SIGHUP)
			return
		case !s.away.Load():
			try, cancel := context.WithTimeout(ctx, silence)
			_ = s.steer(try, "SendInput", object{"input": object{"pty": buffer[:n]}}) // the user sees what did not arrive
			cancel()
		case typed:
			s.end(errLost)
		}
	}
}

// afterOutage is stdin, held back while the connection is down.
type afterOutage struct {
	ctx context.Context
	s   *session
}

func (a afterOutage) Read(p []byte) (int, error) {
	n, err := os.Stdin.Read(p)
	for a.s.away.Load() && pause(a.ctx, 100*time.Millisecond) {
	}
	if errors.Is(err, unix.EBADF) {
		err = io.EOF // as under nohup
	}
	return n, err
}
