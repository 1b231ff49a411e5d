package sandbox

import (
	"errors"

	"paddock/internal/boundary"
	"paddock/internal/fault"
	"paddock/internal/limits"
	"paddock/internal/plan"
)

// emulatorMemory is what QEMU and its file server take beside the machine's own.
const emulatorMemory = 512 << 20

// launch begins the policy's boundary. One that has no limits of its own gets
// those on memory and processes from startLimits.
func (h *Hosted) launch() error {
	s, whole := h.s, h.s.Policy()
	kind, err := WallNamed(whole.Boundary.Value)
	if err != nil {
		return err
	}
	if _, h.measured = kind.Lacking(boundary.Limits); !h.measured {
		return s.checkBoundary()
	}
	rest := *whole
	rest.Limits.Memory.Value, rest.Limits.PIDs.Value = 0, 0
	if err := kind.Check(&rest); err != nil {
		return err
	}
	s.wall = kind
	return s.launchWall()
}

// fitToContainer keeps a container within what its limits can measure.
func fitToContainer(layout *plan.Layout) {
	// Its processes would be counted with all others of the server's user.
	layout.Confinement.Processes = 0
	// Its scratch space is on a disk that no limit looks at.
	for _, step := range layout.Steps {
		if step.Op == plan.Scratch {
			layout.Steps = append(layout.Steps, plan.Step{Op: plan.Seal, Target: step.Target})
		}
		// Nor can the host look into the engine's /dev/shm, so that is /tmp again.
		if step.Op == plan.Bind && step.Target == "/tmp" {
			layout.Steps = append(layout.Steps, plan.Step{Op: plan.Bind, Source: step.Source, Target: "/dev/shm"})
		}
	}
}

func (h *Hosted) startLimits() error {
	s := h.s
	if !h.measured {
		return s.startLimits()
	}
	hosted, ok := s.instance.(boundary.Measurable)
	if !ok {
		return errors.New("the " + s.wall.Name + " boundary cannot be held to limits")
	}
	pid, err := hosted.HostPID()
	if err != nil {
		return fault.Wrap(err, "cannot find the sandbox's processes, to hold them to their limits", "run the server on the engine's own machine, outside any container")
	}
	set := s.Policy().Limits
	bounds, target := limits.Limits{Memory: set.Memory.Value}, limits.Target{PID: pid, Begun: true, Panicked: s.panicked}
	switch s.wall.Name {
	case "container":
		bounds.PIDs = set.PIDs.Value
	case "vm":
		bounds.Memory += emulatorMemory
	}
	for _, step := range s.plan.Steps {
		if step.Op == plan.Scratch && s.wall.Name != "container" {
			// The host does not serve what belongs to the guest's kernel.
			if dir, err := s.instance.OpenDir(step.Target); err == nil {
				target.Scratch = append(target.Scratch, dir)
			}
		}
	}
	return s.holdTo(bounds, target)
}
