//go:build linux

package guest

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"paddock/internal/wire"
)

// ChildMark is the sixth argument of each call that a command makes before its
// exec. A filter must not have these wait for the guest, whose thread may be
// held in the fork meanwhile. It is no secret.
const ChildMark = 0x70616464

// InPlace is what a guest needs whose commands share the host's namespaces.
type InPlace struct {
	// Bind confines the thread that commands start from.
	Bind func() error
	// Locate returns how the kernel can run a program, or no path if it can as it is.
	Locate func(file string, argv []string) (string, []string, error)
	// Host returns where a folder really is.
	Host func(dir string) (string, error)
	// Writable reports whether commands can do as they please with a file anyway.
	Writable func(*os.File) bool
}

// signalsAreScoped is set where Landlock keeps the guest's signals within the sandbox.
var signalsAreScoped bool

// NewScopedRunner is NewRunner for a process that a Landlock domain of its own
// keeps from signalling any but its descendants. It sees that this is so on the
// supervisor, who made the channel. Its commands are given the host's files.
func NewScopedRunner(channel *os.File) (r *Runner, supervisor int, err error) {
	// Were it otherwise, ending the sandbox would end all of the user's processes.
	peer, err := unix.GetsockoptUcred(int(channel.Fd()), unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil || int(peer.Uid) != os.Geteuid() || !errors.Is(unix.Kill(int(peer.Pid), 0), unix.EPERM) {
		return nil, 0, errors.New("the sandbox's signals are not bounded, or its supervisor is gone")
	}
	signalsAreScoped = true
	if r, err = NewRunner(); err == nil {
		r.guest.ownStreams = false
	}
	return r, int(peer.Pid), err
}

// ConfineInPlace stands in for Confine.
func (r *Runner) ConfineInPlace(p InPlace) error {
	r.guest.commands.inPlace = &p
	return r.guest.startLauncher(p.Bind)
}

// Serve runs the one command that arrives on a channel from the host. It returns at once.
func (r *Runner) Serve(channel *os.File) error {
	conn, err := wire.GuestEnd(channel)
	if err == nil {
		go r.guest.serveCommand(conn)
	}
	return err
}

// relocate gives a child the host's names for its folder and its program.
func (p *InPlace) relocate(child *childSetup, command *wire.Command) *startError {
	// The caller's thread is confined, so its own calls would go to the broker.
	outcome := make(chan *startError)
	go func() { outcome <- p.locate(child, command) }()
	return <-outcome
}

func (p *InPlace) locate(child *childSetup, command *wire.Command) *startError {
	dir, err := p.Host(command.Dir)
	if err == nil {
		child.dir, err = syscall.BytePtrFromString(dir)
	}
	if err != nil {
		return &startError{wire.StageFolder, err}
	}
	file, argv, err := p.Locate(from(command.Dir, unix.BytePtrToString(child.path)), command.Argv)
	if err == nil && file != "" {
		if child.path, err = syscall.BytePtrFromString(file); err == nil {
			child.argv, err = syscall.SlicePtrFromStrings(argv)
		}
	}
	if err != nil {
		return &startError{wire.StageExec, err}
	}
	return nil
}
