package wire

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// Command is the first message on a command's channel; Orders follow it, and
// Reports answer. It comes with one file for each of stdin, stdout and stderr
// that is not on the terminal. Closing the channel hangs the command up.
type Command struct {
	Argv, Env []string
	Dir       string
	Inherited Inherited
	// Terminal, if set, asks for a terminal of the sandbox's own.
	Terminal *Terminal
	// TerminateAll runs nothing. It sends SIGTERM to every process, and closes
	// the channel when they have ended or had their time.
	TerminateAll bool
	// Announce asks for a Started report even without a terminal.
	Announce bool
}

// Inherited is what a process takes over from the one that starts it.
type Inherited struct {
	Umask int
	// Limits is indexed by resource.
	Limits []unix.Rlimit
	// Ignored and Blocked have bit n-1 set for signal n.
	Ignored, Blocked uint64
}

// Terminal describes a command's terminal.
type Terminal struct {
	// Streams says which of stdin, stdout and stderr are on it.
	Streams [3]bool
	Modes   unix.Termios
	Size    unix.Winsize
}

// Verb is what an Order asks for.
type Verb int

// The verbs.
const (
	// SignalProcess sends the signal to the command alone.
	SignalProcess Verb = iota + 1
	// SignalJob sends it where a terminal would: to the group in the foreground.
	SignalJob
	// FreezeJob stops the command's process group, and FreezeAll the whole sandbox.
	FreezeJob
	FreezeAll
	// Thaw continues what was frozen.
	Thaw
	// KeepTerminal hands the terminal's master back after the exit, so that
	// processes left in the background can go on writing to it.
	KeepTerminal
)

// Order steers a running command.
type Order struct {
	Verb   Verb
	Signal syscall.Signal
}

// State is what a Report tells.
type State int

// The states. Failed and Exited are final.
const (
	// Started comes with the terminal's master. Without one, it comes only if announced.
	Started State = iota + 1
	Failed
	Stopped
	Exited
)

// Stage is the step at which a command failed to start.
type Stage int32

// The stages.
const (
	StageSetup Stage = iota + 1
	StageTerminal
	StageFolder
	StageLookup
	StageExec
)

// Report is news of a command.
type Report struct {
	State State
	// Far says that Started comes with a socket of packets, not a master.
	Far    bool `json:",omitempty"`
	Status syscall.WaitStatus
	Stage  Stage
	// Errno says why the command Failed or, once it has Exited, why some of its
	// output could not be written.
	Errno syscall.Errno
	// PID is the id inside of a command that has Started.
	PID int `json:",omitempty"`
}
