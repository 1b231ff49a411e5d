package desktop

import (
	"paddock/internal/sandbox"
	"paddock/internal/userenv"
)

// boundaryChecks are about the boundary that the policy here chooses, unless that
// is the default, which machineChecks tries.
func boundaryChecks(env userenv.Env) []Check {
	loaded, err := sandbox.LoadPolicy(sandbox.Options{Env: env})
	if err != nil || loaded.Policy.Boundary.Value == sandbox.Walls()[0].Name {
		return nil // a policy that cannot be read has a check of its own
	}
	kind, err := sandbox.ProbeWall(env, loaded.Policy)
	id := "boundary:" + loaded.Policy.Boundary.Value
	checks := []Check{{id, OK, "its parts are there, and it can enforce the policy", ""}}
	if err != nil {
		checks[0] = failed(id, Fail, err)
	}
	for _, lack := range kind.Lacks {
		if lack.Weakens {
			checks = append(checks, Check{id + ":" + string(lack.Ability), Warn, lack.Effect, "use the native boundary where this matters"})
		}
	}
	return checks
}

// unlessDoneWithout makes a lack of namespaces no failure where the chosen boundary needs none.
func unlessDoneWithout(machine, chosen []Check) []Check {
	if len(chosen) == 0 || chosen[0].ID != "boundary:landlock" {
		return machine
	}
	for i, check := range machine {
		if check.ID == "namespaces" && check.Status == Fail {
			machine[i].Status, machine[i].Fix = Warn, "none is needed for the landlock boundary"
		}
	}
	return machine
}
