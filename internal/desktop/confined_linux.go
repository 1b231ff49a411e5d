package desktop

import (
	"os"
	"path/filepath"
	"strings"

	"paddock/internal/guest"
	"paddock/internal/link"
)

// underGuest reports whether the first process here is one of paddock's guests.
func underGuest() bool {
	first, err := os.ReadFile("/proc/1/cmdline")
	program, _, _ := strings.Cut(string(first), "\x00")
	return err == nil && (program == guest.Name || strings.HasPrefix(filepath.Base(program), link.GuestName))
}
