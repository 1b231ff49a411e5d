package desktop

import (
	"paddock/internal/boundary"
	"paddock/internal/fsutil"
	"paddock/internal/plan"
	"paddock/internal/sandbox"
	"paddock/internal/userenv"
)

// accountChecks tries process.user on this folder, if the policy here sets it.
func accountChecks(env userenv.Env) []Check {
	const id = "process.user"
	loaded, err := sandbox.LoadPolicy(sandbox.Options{Env: env})
	if err != nil || loaded.Policy.Process.User.Value == "" {
		return nil
	}
	kind, err := sandbox.WallNamed(loaded.Policy.Boundary.Value)
	if _, lacking := kind.Lacking(boundary.OtherUser); err != nil || lacking {
		return nil // the boundary's own check says so
	}
	wall, err := kind.New(boundary.Request{Env: env, Policy: loaded.Policy, MaxLandlockABI: -1})
	if err == nil {
		err = tryAccount(env, wall)
	}
	if err != nil {
		return []Check{failed(id, Fail, err)}
	}
	return []Check{{id, OK, "sandboxes run as " + loaded.Policy.Process.User.Value + ", and what they write is yours", ""}}
}

func tryAccount(env userenv.Env, wall boundary.Boundary) error {
	instance, err := wall.Launch()
	if err != nil {
		return err
	}
	defer instance.Release()
	steps := []plan.Step{{Op: plan.Scratch, Target: "/tmp"}, {Op: plan.Proc, Target: "/proc"}}
	if plan.CheckStart(env) == nil {
		steps = append(steps, plan.Step{Op: plan.Bind, Source: fsutil.Resolve(env.Dir), Target: "/project"})
	}
	if err := instance.Build(plan.Layout{Steps: steps}); err != nil {
		return err
	}
	scratch, err := instance.OpenDir("/tmp")
	if err != nil {
		return err
	}
	return scratch.Close()
}
