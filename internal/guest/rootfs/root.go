//go:build linux

// Package rootfs applies a plan's steps to the mount namespace of this process.
// It decides nothing.
//
// Every path is opened once, following no link, and then used by descriptor, so
// a sandbox that swaps a folder for a link cannot steer a mount.
package rootfs

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"paddock/internal/plan"
	"paddock/internal/wire"
)

// Root is a sandbox's root. It is not safe for concurrent use.
type Root struct {
	fd int
	// scratch has the file systems in memory, by device. Mount points are made
	// only there. A sealed one maps to the way round its seal.
	scratch map[uint64]*backDoor
	// made has the mount points and their folders that were made here.
	made  map[string]bool
	stock *stock
	lent  Lent
	// nested is set where commands may make mount namespaces of their own.
	nested bool
}

// backDoor is a writable handle on sealed scratch space, which only the guest holds.
type backDoor struct {
	target string
	fd     int
}

// New lays a new root over the old one, and applies the steps to it. Until Enter,
// paths still lead into the old root, where the sources are.
func New(layout plan.Layout) (*Root, error) { return Lent(nil).New(layout) }

// New is like the function, but takes the sources that it has from l.
func (l Lent) New(layout plan.Layout) (*Root, error) {
	defer l.drop()
	r := &Root{lent: l, scratch: map[uint64]*backDoor{}, made: map[string]bool{}, nested: layout.Confinement.Nested}
	// A slave still follows the host, as an automounted source needs.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return nil, &wire.PhaseError{Phase: wire.PhaseFirstMount, Err: fmt.Errorf("mount: %w", err)}
	}
	var err error
	if r.fd, err = r.newScratch(plan.Step{}); err == nil {
		err = unix.MoveMount(r.fd, "", unix.AT_FDCWD, "/", unix.MOVE_MOUNT_F_EMPTY_PATH)
	}
	if err == nil {
		r.stock, err = r.newStock()
	}
	if err != nil {
		return nil, fmt.Errorf("make the root: %w", err)
	}
	return r, r.Apply(layout.Steps)
}

// Apply takes steps in order.
func (r *Root) Apply(steps []plan.Step) error {
	for _, step := range steps {
		err := r.apply(step)
		if err == nil || step.Optional && (errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR)) {
			continue
		}
		if step.Why != "" {
			return fmt.Errorf("set up %s (%s): %w", step.Target, step.Why, err)
		}
		return fmt.Errorf("set up %s: %w", step.Target, err)
	}
	return nil
}

// Enter seals the root, makes it this process's, and lets go of the host's.
func (r *Root) Enter() error {
	if err := r.seal("/"); err != nil {
		return fmt.Errorf("seal the root: %w", err)
	}
	if err := unix.Fchdir(r.fd); err != nil {
		return fmt.Errorf("enter the root: %w", err)
	}
	// With both arguments ".", the old root lands on top of the new one.
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("pivot_root: %w", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return fmt.Errorf("detach the host's root: %w", err)
	}
	return unix.Chdir("/")
}

// Clone returns a copy of the mounts at and below target, attached nowhere.
func (r *Root) Clone(target string) (int, error) {
	at, err := r.open(target)
	if err != nil {
		return -1, err
	}
	defer unix.Close(at)
	return cloneTree(at, "", 0)
}

// OpenDir opens a folder for reading.
func (r *Root) OpenDir(target string) (int, error) {
	return openNoLinks(r.fd, target, unix.O_RDONLY|unix.O_DIRECTORY)
}

// Withdraw takes the topmost mount at target out of sight.
//
// It is moved, not unmounted: a lazy unmount pulls a tree apart, and a process
// whose folder lay in it would find the hidden and protected files uncovered.
func (r *Root) Withdraw(target string) error {
	at, err := r.open(target)
	if err != nil {
		return err
	}
	defer unix.Close(at)
	if err = r.stock.keep(at); errors.Is(err, unix.ENOENT) {
		// The host has removed what was shown. That cannot be moved, and holds nothing to uncover.
		err = unix.Unmount(fmt.Sprintf("/proc/self/fd/%d", at), unix.MNT_DETACH)
	}
	if err != nil {
		return fmt.Errorf("withdraw %s: %w", target, err)
	}
	// This fails while a file there is open for writing, which the docs allow for.
	_ = setAttributes(at, unix.MOUNT_ATTR_RDONLY, unix.AT_RECURSIVE)
	r.unmake(target)
	return nil
}
