package desktop

import (
	"paddock/internal/sandbox"
	"paddock/internal/userenv"
)

func machineChecks(env userenv.Env) []Check {
	if _, err := sandbox.Wall(env); err != nil {
		return []Check{failed("boundary", Fail, err)}
	}
	return nil
}

func limitsCheck() Check {
	return Check{"limits", OK, "only limits.time can be held on macOS; other limits stop the start", ""}
}

func underGuest() bool { return false }
