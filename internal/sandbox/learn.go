package sandbox

import (
	"context"
	"errors"
	"os"

	"paddock/internal/boundary"
	"paddock/internal/fault"
	"paddock/internal/learn"
	"paddock/internal/observe"
	"paddock/internal/probe"
)

// Learn runs the command as Run does, and returns its exit code with a policy
// for what it was refused.
func Learn(ctx context.Context, options Options) (code int, proposal []byte, err error) {
	s, err := Start(ctx, options)
	if err != nil {
		return 0, nil, err
	}
	learner := learn.New(learn.Sandbox{
		User: s.Env, Plan: s.plan, Policy: s.Policy(), Programs: probe.PathDirs(s.Env),
		Protected: func(file string) bool {
			_, ok := s.protection(file)
			return ok
		},
		Unmissed: func(file string) bool { return s.isScratchNoise(file) || s.agentOwns(file) },
	})
	s.onRefusedHost(learner.Host)
	if err = s.observeFiles(learner.File); err == nil {
		code, err = s.Run()
	}
	err = errors.Join(err, s.Close())
	if code != 0 && err == nil {
		s.notef("the command ended with code %d", code)
	}
	proposal, withheld := learner.Proposal()
	for _, line := range withheld {
		s.notef("not proposed: %s", line)
	}
	return code, proposal, err
}

func (s *Sandbox) observeFiles(hear func(observe.Access)) error {
	const cause = "cannot see which files the command asks for"
	observer, ok := s.instance.(boundary.Observer)
	if !ok {
		return fault.New(cause+" in this boundary", "learn with the native boundary")
	}
	stop, stopper, err := os.Pipe()
	if err != nil {
		return err
	}
	listener, err := observer.Observe()
	if err != nil {
		return fault.Wrap(errors.Join(err, stop.Close(), stopper.Close()), cause, "run `paddock policy learn` outside other sandboxes and containers")
	}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		observe.Serve(listener, stop, hear)
	}()
	s.onClose(func() error {
		err := stopper.Close()
		<-stopped
		return errors.Join(err, stop.Close(), listener.Close())
	})
	return nil
}
