package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"paddock/internal/control"
	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/journal"
	"paddock/internal/terminal"
	"paddock/internal/userenv"
	"paddock/internal/wire"
)

// terminalVars describe the terminal that a command is on, which for `exec` is
// not the one that the sandbox was started from.
var terminalVars = []string{"TERM", "COLORTERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "COLORFGBG", "COLUMNS", "LINES"}

// ExecOptions is one more command for a running sandbox.
type ExecOptions struct {
	Env     userenv.Env
	Command []string
	// Set holds variables for this command alone, as NAME=VALUE.
	Set   []string
	Quiet bool
	// Stderr is where paddock speaks.
	Stderr io.Writer
}

type (
	execRequest struct{ Program, Dir string }
	// execGrant comes with the channel.
	execGrant struct {
		Env []string
		Dir string
	}
	execOutcome struct{ Code int }
)

// Exec runs a command in a running sandbox on this process's streams, as Run does.
func Exec(ctx context.Context, target control.Record, options ExecOptions) (int, error) {
	terminal.Catch()
	stream, err := target.Open(opExec, execRequest{filepath.Base(options.Command[0]), options.Env.Dir})
	if err != nil {
		return 0, err
	}
	defer stream.Close()
	var grant execGrant
	if err := stream.Receive(&grant); err != nil {
		return 0, err
	}
	channel := stream.Files()
	if len(channel) != 1 {
		wire.CloseAll(channel)
		return 0, fault.New("the sandbox's answer lacks its channel", "raise `ulimit -n`")
	}
	speech := &voice{out: options.Stderr, quiet: options.Quiet}
	heard := make(chan error, 1)
	go func() { heard <- speech.hear(stream) }()

	result, err := terminal.Run(ctx, channel[0], terminal.Options{
		Argv: options.Command, Env: options.environment(grant), Dir: grant.Dir, Screen: speech.screen, SameBuild: stream.SameBuild(),
	})
	if errors.Is(err, terminal.ErrGone) {
		err = fault.New(fmt.Sprintf("sandbox %s ended while the command ran", target.Name), "see `paddock log "+target.Name+"`")
	}
	outcome := execOutcome{result.Code}
	if err != nil {
		outcome.Code = fault.Code(err)
	}
	_ = stream.Send(outcome) // the sandbox may be over
	select {
	case ending := <-heard:
		if _, limit := errors.AsType[*fault.Error](ending); limit {
			err = ending
		}
	case <-time.After(endPatience): // the supervisor is suspended
	}
	speech.release()
	if err == nil {
		result.Propagate()
	}
	return result.Code, err
}

func (o ExecOptions) environment(grant execGrant) []string {
	env := grant.Env
	unset := func(name string) {
		env = slices.DeleteFunc(env, func(v string) bool { return strings.HasPrefix(v, name+"=") })
	}
	set := []string{"PWD=" + grant.Dir}
	for _, name := range terminalVars {
		if value, ok := o.Env.Lookup(name); ok {
			set = append(set, name+"="+value)
		}
	}
	for _, variable := range append(set, o.Set...) {
		name, _, _ := strings.Cut(variable, "=")
		unset(name)
		env = append(env, variable)
	}
	return env
}

// serveExec hands a channel out, and tells the client what is refused until its
// command has ended.
func (s *Sandbox) serveExec(stream *control.Stream) error {
	var request execRequest
	if err := stream.Receive(&request); err != nil {
		return err
	}
	if s.ctx.Err() != nil {
		return fault.New("sandbox "+s.Name+" is ending", "start another with `paddock start`")
	}
	if err := s.awaitBuild(); err != nil {
		return err
	}
	remarks, leave := s.control.listen()
	defer leave()
	channel, err := s.instance.Channel()
	if err != nil {
		return err
	}
	grant := execGrant{Env: s.plan.Env, Dir: s.Env.Dir}
	if fsutil.Within(request.Dir, s.Project) {
		grant.Dir = request.Dir
	}
	s.record(journal.Event{Kind: journal.KindExec, Decision: journal.Allow, Target: request.Program})
	err = stream.Send(grant, channel)
	if err := errors.Join(err, channel.Close()); err != nil {
		return err
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		var outcome execOutcome
		if stream.Receive(&outcome) == nil {
			s.network.knocks.await()
			s.record(journal.Event{Kind: journal.KindExec, Decision: journal.Allow, Target: request.Program, Detail: exitDetail(outcome.Code)})
		}
	}()
	passOn(stream, remarks, done)
	if s.ctx.Err() != nil {
		// The caller must not find the sandbox still there.
		passOn(stream, remarks, s.control.closed)
	}
	return s.limitReached()
}
