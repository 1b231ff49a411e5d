package sandbox

import (
	"os"

	"paddock/internal/boundary"
	"paddock/internal/boundary/seatbelt"
)

func defaultWall() boundary.Kind { return seatbelt.Kind() }

// Nothing is mounted for a sandbox on macOS.

func isInMemory(*os.File) bool { return false }

func isWritableOverlay(*os.File) bool { return false }
