//go:build linux

// Package native is the boundary made of Linux namespaces, Landlock and
// seccomp. It needs no privilege and starts no program but paddock itself.
//
// It shares the host's kernel, so it does not stop an attack on that kernel.
package native

import (
	"math"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"paddock/internal/account"
	"paddock/internal/boundary"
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

const sandboxNamespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID |
	unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS

// capabilities are the guest's, over its own namespaces and the user's files only.
var capabilities = []uintptr{
	unix.CAP_SYS_ADMIN,        // mounts
	unix.CAP_NET_ADMIN,        // routes and the redirect
	unix.CAP_NET_BIND_SERVICE, // DNS
	unix.CAP_NET_RAW,          // hearing of closed loopback ports
	unix.CAP_SETPCAP,          // emptying the commands' bounding set
	unix.CAP_DAC_OVERRIDE,     // the stock of covers, which has mode 0
	unix.CAP_FOWNER,           // overlayfs copies files up as its mounter
	unix.CAP_CHOWN,
	unix.CAP_FSETID,
}

// Launch implements boundary.Boundary. A failure to start shows in the first
// call that needs the guest.
func (b Boundary) Launch() (boundary.Instance, error) {
	// Whatever paddock's caller left open must not pass inside.
	if err := unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return nil, tooOld(err)
	}
	var helper *account.Helper
	if b.User != "" {
		var err error
		if helper, err = account.Start(b.User); err != nil {
			return nil, err
		}
	}
	in := &instance{features: b.Features(), started: make(chan struct{}), done: make(chan struct{})}
	go func() {
		defer close(in.done)
		// The kernel kills the guest when the thread that started it ends.
		runtime.LockOSThread()
		in.process, in.channel, in.failure = spawn(guest.Name, sandboxNamespaces, helper == nil)
		close(in.started)
		if in.failure == nil {
			_, _ = in.process.Wait() // the channel tells how it went
		}
	}()
	if helper != nil {
		return otherInstance{in, helper}, nil
	}
	return in, nil
}

// spawn starts this binary under another name, in new namespaces, as the same user.
// Unless its ids are mapped, it may change them to those that are mapped later.
func spawn(name string, namespaces uintptr, mapped bool) (*os.Process, *wire.Conn, error) {
	ours, theirs, err := wire.Pair()
	if err != nil {
		return nil, nil, err
	}
	defer theirs.Close()
	channel, err := wire.HostEnd(ours)
	if err != nil {
		return nil, nil, err
	}
	// With no controlling terminal, /dev/tty inside is not the user's.
	attributes := &syscall.SysProcAttr{Cloneflags: namespaces, AmbientCaps: capabilities, Setsid: true, Pdeathsig: syscall.SIGKILL}
	if uid, gid := os.Geteuid(), os.Getegid(); mapped {
		attributes.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		attributes.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
	} else {
		attributes.AmbientCaps = append([]uintptr{unix.CAP_SETUID, unix.CAP_SETGID}, capabilities...)
	}
	process, err := os.StartProcess("/proc/self/exe", []string{name}, &os.ProcAttr{
		Dir: "/",
		// Nothing of the user's environment enters. Few threads start faster.
		Env: []string{"GOMAXPROCS=2"},
		// The runtime opens /dev/null in place of the three that are missing.
		Files: []*os.File{nil, nil, nil, theirs},
		Sys:   attributes,
	})
	if err != nil {
		_ = channel.Close()
		return nil, nil, noNamespaces(err)
	}
	return process, channel, nil
}
