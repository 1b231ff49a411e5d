package probe

import "paddock/internal/plan"

// mounts returns none: macOS shows no file system twice. The second names that
// firmlinks give are never the ones that Seatbelt judges.
func mounts() ([]plan.Mount, error) { return nil, nil }

// sockets seeks none, since Seatbelt closes all that are not listed.
func (*Host) sockets([]string) []string { return nil }
