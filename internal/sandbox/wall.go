package sandbox

import (
	"fmt"
	"strconv"

	"paddock/internal/boundary"
	"paddock/internal/boundary/native"
	"paddock/internal/fault"
	"paddock/internal/userenv"
)

// landlockCapVar makes the kernel pass for one with an older Landlock, so that
// what paddock does and says there can be tried on a new one.
const landlockCapVar = "PADDOCK_LANDLOCK_ABI"

// Wall returns the boundary that sandboxes are built with.
func Wall(env userenv.Env) (boundary.Boundary, error) {
	text := env.Get(landlockCapVar)
	if text == "" {
		return native.Boundary{MaxLandlockABI: -1}, nil
	}
	abi, err := strconv.Atoi(text)
	if err != nil || abi < 0 {
		return nil, fault.New(fmt.Sprintf("%s is %q", landlockCapVar, text), "set it to a Landlock version such as 4, or unset it")
	}
	return native.Boundary{MaxLandlockABI: abi}, nil
}

func (s *Sandbox) launch() error {
	wall, err := Wall(s.Env)
	if err != nil {
		return err
	}
	s.features = wall.Features()
	s.instance, err = wall.Launch()
	return err
}

// checkBoundary makes sure that the wall which was begun before the policy was
// read is the one that it asks for.
func (s *Sandbox) checkBoundary() error {
	if asked := s.Policy().Boundary; asked.Value != "" && asked.Value != "native" {
		return fault.New(fmt.Sprintf("the %s boundary (%s) is not built yet", asked.Value, asked.Origin), `use "native"`)
	}
	return nil
}

func (s *Sandbox) build() error { return s.instance.Build(s.plan.Layout) }
