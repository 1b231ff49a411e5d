package desktop

import (
	"golang.org/x/sys/unix"

	"paddock/internal/policy"
	"paddock/internal/sandbox"
	"paddock/internal/userenv"
)

func machineChecks(env userenv.Env) []Check {
	version, _ := unix.Sysctl("kern.osproductversion")
	checks := []Check{
		{"system", Warn, "macOS " + version + ": paddock's support for macOS has not been run on a Mac before its release", "see docs/macos.md"},
		{"seatbelt", OK, "a canary and a listener were out of a sandbox's reach", ""},
	}
	p := &policy.Policy{}
	p.Boundary.Value = policy.DefaultBoundary
	kind, err := sandbox.ProbeWall(env, p)
	if err != nil {
		checks[1] = failed("seatbelt", Fail, err)
	}
	for _, lack := range kind.Lacks {
		if lack.Weakens {
			checks = append(checks, Check{"seatbelt:" + string(lack.Ability), Warn, lack.Effect, "use Linux where this matters"})
		}
	}
	return checks
}

func limitsCheck() Check {
	return Check{"limits", OK, "only limits.time can be held on macOS; other limits stop the start", ""}
}

// underGuest is false: the first process here is always launchd.
func underGuest() bool { return false }
