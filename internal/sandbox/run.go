package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"paddock/internal/fault"
	"paddock/internal/journal"
	"paddock/internal/kernel"
	"paddock/internal/remote"
	"paddock/internal/terminal"
)

// abortGrace is how long a start has to clean up after a signal.
const abortGrace = 5 * time.Second

// Run starts a sandbox, runs its command on this process's streams, and closes
// it. If Ctrl-C ended the command, it then ends this process in the same way.
func Run(ctx context.Context, options Options) (int, error) {
	s, signal, err := startInterruptibly(ctx, options)
	var result terminal.Result
	switch {
	case signal != 0:
		result = terminal.Signalled(signal)
	case errors.Is(err, remote.ErrRunOnly):
		result, err = runRemote(ctx, options)
	case err == nil:
		result, err = s.run()
		err = errors.Join(err, s.Close())
	}
	if err == nil {
		result.Propagate()
	}
	return result.Code, err
}

// startInterruptibly is Start, except that a signal that ends processes undoes
// the start and is returned.
func startInterruptibly(ctx context.Context, options Options) (*Sandbox, syscall.Signal, error) {
	signals := terminal.Catch()
	ctx, abort := context.WithCancel(ctx)
	started, ending := make(chan struct{}), make(chan syscall.Signal)
	go func() {
		var got syscall.Signal
		var overdue <-chan time.Time
		for {
			select {
			case signal := <-signals:
				if got == 0 && terminal.Ends(signal) {
					got, _ = signal.(syscall.Signal)
					overdue = time.After(abortGrace)
					abort()
				}
			case <-overdue:
				// The next start clears up, as after a crash.
				os.Exit(terminal.Signalled(got).Code)
			case <-started:
				ending <- got
				return
			}
		}
	}()
	s, err := Start(ctx, options)
	close(started)
	time.AfterFunc(kernel.Settled, kernel.ShedStart)
	signal := <-ending
	switch {
	case signal == 0:
		return s, 0, err
	case err != nil:
		return nil, signal, nil // the signal is why it failed
	}
	return nil, signal, s.Close()
}

// Run runs the sandbox's command on this process's streams, and returns its exit
// code. From then on signals do not end this process, which must still Close s.
func (s *Sandbox) Run() (int, error) {
	result, err := s.run()
	return result.Code, err
}

func (s *Sandbox) run() (terminal.Result, error) {
	if len(s.Command) == 0 {
		return terminal.Result{}, fault.New("no command was given", "usage: paddock run [flags] [--] COMMAND…")
	}
	program := s.program()
	s.record(journal.Event{Kind: journal.KindStart, Decision: journal.Allow, Target: program})
	var result terminal.Result
	s.catchConversation()
	hear, ended := s.listenForRoot()
	channel, err := s.instance.Channel()
	if err == nil {
		result, err = terminal.Run(s.ctx, channel, terminal.Options{
			Argv: s.Command, Env: s.plan.Env, Dir: s.Env.Dir, Whole: true, Screen: s.voice.screen, Overhear: hear,
			SameBuild: kernel.Build() != "",
		})
	}
	ended(result.Code, result.Overheard || err != nil)
	if image := s.Policy().Image.Value; image != "" && fault.Code(err) == fault.CodeNotFound {
		// What the host has is beside the point.
		err = &fault.Error{Cause: fmt.Sprintf("%s, or its interpreter, is not in the image %s", fault.ShellWord(s.Command[0]), image),
			Remedy: "use an image that has it, or do without one to have the host's programs", Code: fault.CodeNotFound}
	}
	if limit := s.limitReached(); limit != nil {
		err = limit
	} else if errors.Is(err, terminal.ErrGone) {
		err = fault.New(terminal.ErrGone.Error(), "see whether something killed it, as the kernel does when memory runs out")
	}
	if err != nil {
		result = terminal.Result{Code: fault.Code(err)}
	}
	s.explainFailure(result.Code)
	s.explainRecords()
	s.recordExit(program, result.Code)
	return result, err
}

// limitReached returns the failure that ended the sandbox, if one has.
func (s *Sandbox) limitReached() error {
	s.checkLimits()
	cause := context.Cause(s.ctx)
	if _, ok := errors.AsType[*fault.Error](cause); ok {
		return cause
	}
	return nil
}

func (s *Sandbox) recordExit(program string, code int) {
	s.record(journal.Event{Kind: journal.KindExit, Decision: journal.Allow, Target: program, Detail: exitDetail(code)})
}

func exitDetail(code int) string { return fmt.Sprintf("exit code %d", code) }
