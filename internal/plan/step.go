package plan

import (
	"io/fs"
	"path"
)

// Op is what a Step does.
type Op uint8

// The operations. One that puts something at Target makes the missing folders
// and the mount point, but only in scratch space: never on the host's disk.
const (
	// Bind shows the host's Source, with the mounts below it, at Target.
	Bind Op = iota + 1
	// Scratch puts an empty file system in memory at Target.
	Scratch
	// Dir makes the folder Target.
	Dir
	// Link makes Target a link whose text is Source.
	Link
	// File writes Data to Target. With ReadOnly it is mounted there, so it can
	// also stand over a file of the host.
	File
	// Hide covers the file or folder at Target: reading and writing it fail.
	Hide
	// Protect makes what is at Target read-only, and fixes its name. A link is
	// fixed itself, not followed.
	Protect
	// Pin fixes the name of the folder at Target, which stays as writable as it was.
	Pin
	// Seal makes the Scratch at Target read-only, but not the mounts below it.
	Seal
	// Proc puts the sandbox's own /proc at Target.
	Proc
	// Dev puts the harmless devices, private terminals and /dev/shm at Target.
	Dev
	// Overlay shows Source at Target, with all changes going to Upper.
	Overlay
)

// Step is one operation on the sandbox's root.
//
// Source, Target, Upper and Work hold no link, so the applier refuses to follow
// one: a path that turned into a link since it was planned fails the step.
type Step struct {
	Op     Op
	Source string
	Target string
	// Upper and Work are the host folders of an Overlay.
	Upper, Work string
	Data        []byte
	// Mode is for Scratch, Dir and File; zero is 0755, or 0644 for a File.
	Mode fs.FileMode
	// ModTime, unless zero, is a File's, in seconds since 1970.
	ModTime  int64
	ReadOnly bool
	NoExec   bool
	// Device lets the device nodes of a Bind be opened.
	Device bool
	// Optional passes over a Source, or the Target of a Hide, Protect or Pin,
	// that is gone, and over an Overlay that cannot be made. Such an overlay also
	// never flushes the disk, as the end of any other does.
	Optional bool
	// Why names the rule behind the step, for errors.
	Why string
}

// Sources returns the places on the host that the step shows or writes to. Upper
// and Work lie side by side, so their folder stands for both.
func (s Step) Sources() []string {
	if s.Op == Overlay {
		return []string{s.Source, path.Dir(s.Upper)}
	}
	if s.Op == Bind {
		return []string{s.Source}
	}
	return nil
}

// Confinement is what binds the sandbox's processes besides its root.
type Confinement struct {
	// Sockets are the host's Unix sockets that may be connected to.
	Sockets []string
	// Exec, unless empty, lists the only files and folders that may be run;
	// running from memory is then refused as well.
	Exec []string
	// Nested allows new user namespaces, and drops Landlock's file rules, under
	// which nothing can mount.
	Nested bool
	// Processes, unless zero, is the most processes and threads that may run.
	Processes int
}

// Layout is all that a boundary needs in order to build a sandbox. The root
// starts as a Scratch, and is sealed after the last step.
type Layout struct {
	Steps       []Step
	Confinement Confinement
	Hostname    string
}

// Features is what a boundary can enforce on this machine.
type Features struct {
	// LandlockABI is zero where there is no Landlock.
	LandlockABI int
	// Seatbelt judges each path as it is named, and mounts nothing.
	Seatbelt bool
	// Brokered says that the boundary judges each call on a path or a socket itself.
	Brokered bool
}

// ClosesSockets reports whether a host socket in a shown folder is out of reach.
func (f Features) ClosesSockets() bool { return f.LandlockABI >= 9 || f.Seatbelt || f.Brokered }

// ScopesSignals reports whether Landlock bounds signals and abstract sockets.
func (f Features) ScopesSignals() bool { return f.LandlockABI >= 6 }

// LimitsFiles reports whether Landlock's file rules can be used. ABI 1 has
// them, but then refuses every rename between folders.
func (f Features) LimitsFiles() bool { return f.LandlockABI >= 2 }
