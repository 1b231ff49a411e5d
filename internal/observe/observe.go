// Package observe tells which paths a sandbox's processes name, through seccomp's
// user notification.
//
// A process can change a path after it was read here, so this informs and must
// never guard. It slows each such call, and is used only to learn a policy and to
// hear when git wants to save its configuration.
package observe

import "golang.org/x/sys/unix"

// Access is one path that a process named.
type Access struct {
	// UnsafePath is absolute, and otherwise as the process gave it.
	UnsafePath string
	Use        Use
}

// Use is what a call does with a path.
type Use uint8

// The uses.
const (
	// Look only asks whether the path exists, or what it is.
	Look Use = iota
	Read
	Write
	// MakeDir and Unlink change the folder that holds the path.
	MakeDir
	Unlink
)

// Outcome is what becomes of a call. The zero Outcome lets it go on.
type Outcome struct {
	// Answered keeps the kernel from making the call, which returns Errno.
	Answered bool
	Errno    unix.Errno
}
