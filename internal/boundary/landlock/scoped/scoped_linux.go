// Package scoped starts the landlock boundary's guest, in a Landlock domain that
// keeps it and all that it starts from signalling or tracing any other process.
//
// Like package spawn it needs neither os nor time, so that it is initialised early.
package scoped

import (
	"runtime"
	"strconv"
	"sync/atomic"
	"syscall"
	"unsafe"

	"paddock/internal/boundary/native/spawn"
	"paddock/internal/guest/confine/privilege"
)

// GuestName is the role of the process that commands descend from.
const GuestName = "paddock-link-landlock"

// ChannelFD is the guest's channel. SpareFD is there only to make its table of
// descriptors large before it has threads: growing it afterwards stalls for 10 ms or more.
const ChannelFD, SpareFD = 3, 128

// The kernel's numbers that package syscall lacks, the same on every architecture.
const (
	sysCreateRuleset = 444
	sysAddRule       = 445
	sysRestrictSelf  = 446
	pathBeneath      = 1
	refer            = 1 << 13
	openPath         = 0x200000
	// Scopes are those of abstract sockets and of signals.
	Scopes = 1<<0 | 1<<1
)

var ahead atomic.Pointer[spawn.Child]

func init() {
	if spawn.Foreseen() == "landlock" && spawn.KeepFilesOut() == nil {
		ahead.Store(Start(besideInit))
	}
}

// besideInit returns once f has a thread. That is not the first, which initialisers hold until they end.
func besideInit(f func()) {
	locked := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		close(locked)
		f()
	}()
	<-locked
}

// Ahead hands over, once, the guest that was started with this process, if any.
func Ahead() *spawn.Child { return ahead.Swap(nil) }

// Start begins to run a guest. Whatever outlives that is killed before it is Done.
// Apart must run a function on a thread that is not the first, by which the kernel
// judges who may signal or trace this process.
func Start(apart func(func())) *spawn.Child {
	return spawn.Keep(apart, fork, func() {
		// From the thread of a fork that worked, Landlock lets this reach only what the guest has started.
		_ = syscall.Kill(-1, syscall.SIGKILL)
	})
}

// enterDomain fails on a kernel without scopes.
func enterDomain() error {
	// Before erratum 5, scopes alone refuse renames between folders under a caller's file rules.
	attr := struct{ files, network, scoped uint64 }{files: refer, scoped: Scopes}
	ruleset, _, errno := syscall.RawSyscall(sysCreateRuleset, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return errno
	}
	defer syscall.Close(int(ruleset))
	root, err := syscall.Open("/", openPath|syscall.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(root)
	rule := struct {
		access uint64
		parent int32
	}{refer, int32(root)}
	if _, _, errno = syscall.RawSyscall6(sysAddRule, ruleset, pathBeneath, uintptr(unsafe.Pointer(&rule)), 0, 0, 0); errno != 0 {
		return errno
	}
	if _, _, errno = syscall.RawSyscall(sysRestrictSelf, ruleset, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// fork confines the calling thread for good.
func fork(env ...string) (pid, socket int, err error) {
	if err := privilege.Drop(); err != nil {
		return 0, -1, err
	}
	if err := enterDomain(); err != nil {
		return 0, -1, err
	}
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, -1, err
	}
	defer syscall.Close(pair[1])
	files := make([]uintptr, SpareFD+1)
	for fd := range files {
		files[fd] = ^uintptr(0) // closed
	}
	files[ChannelFD], files[SpareFD] = uintptr(pair[1]), uintptr(pair[1])
	pid, err = syscall.ForkExec("/proc/self/exe", []string{GuestName}, &syscall.ProcAttr{
		Dir: "/",
		// Nothing of the user's environment enters. A thread that waits for a call keeps its processor for a while.
		Env:   append(env, "GOMAXPROCS="+strconv.Itoa(min(8, runtime.NumCPU()+1))),
		Files: files,
		// The guest clears up when its channel closes, even if something had stopped it.
		Sys: &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGCONT},
	})
	if err != nil {
		_ = syscall.Close(pair[0])
		return 0, -1, err
	}
	return pid, pair[0], nil
}
