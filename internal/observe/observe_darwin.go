package observe

import (
	"errors"
	"os"
)

// InstallForRenames refuses: macOS lets no ordinary process hear another's calls.
func InstallForRenames() (int, error) { return -1, errors.ErrUnsupported }

// IsListener is false for every file, so nothing is ever served.
func IsListener(*os.File) bool { return false }

// Serve returns at once, as there is no listener.
func Serve(_, _ *os.File, _ func(Access)) {}

// Answer returns at once, as there is no listener.
func Answer(_, _ *os.File, _ func(Access) Outcome) {}
