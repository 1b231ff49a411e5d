package sandbox

import (
	"cmp"
	"context"
	"errors"
)

// Start builds a sandbox and leaves it ready for commands. The caller must Close it.
func Start(ctx context.Context, options Options) (*Sandbox, error) {
	s := newSandbox(ctx, options)
	err := s.do(
		// The kernel makes the namespaces while the plan is worked out.
		s.launch,
		s.findProject,
		s.loadPolicy,
		s.checkBoundary,
		s.prepareAccount,
		s.claimName,
		s.openLog,
		// An earlier crash is cleared up before its leavings can pass for the user's.
		s.prepareGuard,
		s.sweepNames,
		s.prepareSecrets,
		s.prepareAgent,
		s.prepareStage,
		s.prepareNetwork,
		s.makePlan,
		s.refuseEngines,
		s.prepareCopies,
		// From here on, a step that calls on the boundary waits for the build.
		s.beginBuild,
		s.startCopies,
		s.startFiles,
		s.startAgent,
		s.startGuard,
		s.startNetwork,
		s.startSignIn,
		s.startBroker,
		s.startBridge,
		s.warnOfEngines,
		s.explainRootToAgent,
		s.startLimits,
		s.startGrants,
		s.startControl,
	)
	if err = cmp.Or(s.awaitBuild(), err); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func newSandbox(ctx context.Context, options Options) *Sandbox {
	options.Env = options.Env.WithoutShims()
	s := &Sandbox{Options: options}
	s.ctx, s.end = context.WithCancelCause(ctx)
	s.voice.out, s.voice.quiet = options.Stderr, options.Quiet
	s.hosting.user = options.Env
	s.extras.Env = map[string]string{}
	return s
}

// do takes steps in order until one fails.
func (s *Sandbox) do(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
