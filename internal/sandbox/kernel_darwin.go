package sandbox

import (
	"os"

	"paddock/internal/boundary"
	"paddock/internal/fault"
)

func defaultWall() boundary.Kind {
	return boundary.Kind{Name: "native", New: func(boundary.Request) (boundary.Boundary, error) {
		return nil, fault.New("no boundary is built for macOS yet", "run paddock on Linux")
	}}
}

// Nothing is mounted for a sandbox on macOS.

func isInMemory(*os.File) bool { return false }

func isWritableOverlay(*os.File) bool { return false }
