//go:build linux

// Package native is the boundary made of Linux namespaces, Landlock and
// seccomp. It needs no privilege and starts no program but paddock itself.
//
// It shares the host's kernel, so it does not stop an attack on that kernel.
package native

import (
	"paddock/internal/account"
	"paddock/internal/boundary"
	"paddock/internal/boundary/native/spawn"
	"paddock/internal/guest"
	"paddock/internal/guest/confine"
	"paddock/internal/plan"
	"paddock/internal/wire"
)

// Boundary is the native boundary.
type Boundary struct {
	// MaxLandlockABI, unless negative, makes a kernel pass for an older one.
	MaxLandlockABI int
	// User, if set, names the account that the sandbox runs as.
	User string
}

// Features implements boundary.Boundary.
func (b Boundary) Features() plan.Features {
	abi := confine.LandlockABI()
	if b.MaxLandlockABI >= 0 {
		abi = min(abi, b.MaxLandlockABI)
	}
	return plan.Features{LandlockABI: abi}
}

// Launch implements boundary.Boundary. A failure to start shows in the first
// call that needs the guest.
func (b Boundary) Launch() (boundary.Instance, error) {
	if err := spawn.KeepFilesOut(); err != nil {
		return nil, tooOld(err)
	}
	if b.User != "" {
		helper, err := account.Start(b.User)
		if err != nil {
			return nil, err
		}
		return otherInstance{b.adopt(spawn.Start(guest.Name, spawn.Sandbox, false)), helper}, nil
	}
	child := spawn.Ahead()
	if child == nil {
		child = spawn.Start(guest.Name, spawn.Sandbox, true)
	}
	return b.adopt(child), nil
}

func (b Boundary) adopt(child *spawn.Child) *instance {
	in := &instance{features: b.Features(), process: child, started: make(chan struct{})}
	go func() {
		defer close(in.started)
		in.channel, in.failure = channelTo(child)
		in.network = in.enqueue(wire.Request{Op: wire.OpNetwork}, nil)
	}()
	return in
}

// channelTo waits for a child's start. A child without a channel ends by itself.
func channelTo(child *spawn.Child) (*wire.Conn, error) {
	socket, err := child.Socket()
	if err != nil {
		return nil, noNamespaces(err)
	}
	return wire.HostEndOfChild(socket)
}
