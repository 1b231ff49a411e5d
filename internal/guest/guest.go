//go:build linux

// Package guest is the first process inside a native sandbox. It builds the
// root, starts commands and reaps them, and does as its supervisor asks.
//
// It keeps its capabilities over the sandbox's own namespaces, so that it can
// cover files again during a run, but holds nothing of the host once the root
// is built. Commands are started from one thread that has given them up.
package guest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/guest/confine"
	"paddock/internal/guest/rootfs"
	"paddock/internal/kernel"
	"paddock/internal/netns"
	"paddock/internal/plan"
	"paddock/internal/wire"
)

// Name is what the binary is called when it is started as the guest.
const Name = "paddock-guest"

// channelFD is the descriptor at which the supervisor passes the channel.
const channelFD = 3

func init() {
	// Signals and /proc/1 are judged by the first thread, so it must never be
	// the one that is confined along with the commands.
	if os.Args[0] == Name || strings.HasPrefix(filepath.Base(os.Args[0]), "paddock-link") {
		runtime.LockOSThread()
	}
}

type guest struct {
	channel *wire.Conn
	network func() (network, error)
	root    *rootfs.Root
	// launcher takes work for the confined thread. It is nil until that is confined.
	launcher chan func()
	commands commands
	held     []*os.File
	// ownStreams says that commands come with files that are not the host's.
	ownStreams bool
	// otherUser is set once this process is another account's; lent is for its root.
	otherUser bool
	lent      rootfs.Lent
}

type network struct {
	redirected bool
	sockets    []*os.File
}

// Main serves the supervisor until it goes away. When this process ends, the
// kernel ends all others in the sandbox.
func Main() error {
	if os.Getpid() != 1 {
		return errors.New(Name + " is started by paddock, not by hand")
	}
	g := &guest{network: sync.OnceValues(configureNetwork), lent: rootfs.Lent{}}
	go g.network() //nolint:errcheck // the result is kept for whoever asks
	var err error
	if g.channel, err = wire.GuestEnd(os.NewFile(channelFD, "channel")); err != nil {
		return err
	}
	go g.reap()
	ignoreStrays()
	time.AfterFunc(kernel.Settled, kernel.ShedStart)
	// The first thread is locked, so each request would be handed over to it.
	ended := make(chan error)
	go func() { ended <- g.serve() }()
	if err := <-ended; !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func configureNetwork() (network, error) {
	redirected, sockets, err := netns.Configure()
	return network{redirected, sockets}, err
}

// build makes the root, and confines the thread that commands start from.
func (g *guest) build(layout plan.Layout, features plan.Features) error {
	if g.root != nil {
		return errors.New("the sandbox is built already")
	}
	// Commands share this process's uid; this keeps them out of its memory and descriptors.
	// Any sooner, and the supervisor might not have mapped the ids.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return err
	}
	// Only Landlock needs the root, so the rest is done beside the mounts.
	entered := make(chan error, 1)
	await := g.beginLauncher(func() error {
		filtered := confine.Calls(layout.Confinement)
		if err := cmp.Or(<-entered, filtered); err != nil {
			return err
		}
		return confine.Files(layout.Confinement, features)
	})
	entered <- g.enter(layout)
	return await()
}

func (g *guest) enter(layout plan.Layout) error {
	root, err := g.lent.New(layout)
	if err != nil {
		return err
	}
	// The network is set up through the old root's /proc.
	if _, err := g.network(); err != nil {
		return err
	}
	if err := root.Enter(); err != nil {
		return err
	}
	g.root, g.commands.most = root, layout.Confinement.Processes
	if layout.Hostname != "" {
		if err := unix.Sethostname([]byte(layout.Hostname)); err != nil {
			return fmt.Errorf("set the host name: %w", err)
		}
	}
	return nil
}

// startLauncher makes the thread that commands start from, bound by bind.
func (g *guest) startLauncher(bind func() error) error { return g.beginLauncher(bind)() }

// beginLauncher is startLauncher, with the waiting left to the caller.
func (g *guest) beginLauncher(bind func() error) (await func() error) {
	launcher, confined := make(chan func()), make(chan error)
	go func() {
		// Never unlocked. The runtime makes no new thread from a locked one.
		runtime.LockOSThread()
		err := bind()
		resumePace()
		confined <- err
		for work := range launcher {
			work()
		}
	}()
	return func() error {
		err := <-confined
		if err == nil {
			g.launcher = launcher
		}
		return err
	}
}

// confined runs f on the thread that has no capabilities and is under Landlock
// and seccomp. All commands start there, and so share one Landlock domain.
func (g *guest) confined(f func()) {
	done := make(chan struct{})
	g.launcher <- func() {
		defer close(done)
		f()
	}
	<-done
}
