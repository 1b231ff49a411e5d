//go:build linux

// Package spawn starts this binary again, in new namespaces.
//
// It imports nothing that needs package os or time, so Go initialises it before
// nearly all else, and it can start a guest ahead of the rest of the program.
package spawn

import (
	"errors"
	"strconv"
	"syscall"
)

// Sandbox is the namespaces of a guest, and Mounts those of a mounter.
const (
	Mounts  = syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS
	Sandbox = Mounts | syscall.CLONE_NEWPID | syscall.CLONE_NEWNET | syscall.CLONE_NEWIPC | syscall.CLONE_NEWUTS
)

// The kernel's numbers that package syscall lacks, the same on every architecture.
const (
	capChown          = 0
	capDACOverride    = 1
	capFowner         = 3
	capFsetid         = 4
	capSetgid         = 6
	capSetuid         = 7
	capSetpcap        = 8
	capNetBindService = 10
	capNetAdmin       = 12
	capNetRaw         = 13
	capSysAdmin       = 21

	sysCloseRange     = 436
	closeRangeCloexec = 1 << 2
)

// capabilities are the child's, over its own namespaces and the user's files only.
func capabilities(mapped bool) []uintptr {
	all := []uintptr{
		capSysAdmin,       // mounts
		capNetAdmin,       // routes and the redirect
		capNetBindService, // DNS
		capNetRaw,         // hearing of closed loopback ports
		capSetpcap,        // emptying the commands' bounding set
		capDACOverride,    // the stock of covers, which has mode 0
		capFowner,         // overlayfs copies files up as its mounter
		capChown,
		capFsetid,
	}
	if !mapped {
		all = append(all, capSetuid, capSetgid)
	}
	return all
}

// KeepFilesOut keeps whatever paddock's caller left open from passing to a child.
func KeepFilesOut() error {
	if _, _, errno := syscall.RawSyscall(sysCloseRange, 3, 1<<32-1, closeRangeCloexec); errno != 0 {
		return errno
	}
	return nil
}

// Start begins to run this binary as name. The child is killed when this process ends.
//
// If mapped, it is the same user as this process by the time that it has a
// Socket, and must stay dumpable until it is spoken to. If not, it may change
// its ids to those that are mapped later.
func Start(name string, namespaces uintptr, mapped bool) *Child {
	return Keep(func(f func()) { go f() }, func(env ...string) (pid, socket int, err error) {
		if pid, socket, err = fork(name, namespaces, mapped, env); err == nil && mapped {
			if err = mapIDs(pid); err != nil {
				_, _ = syscall.Kill(pid, syscall.SIGKILL), syscall.Close(socket)
			}
		}
		return pid, socket, err
	}, func() {})
}

func fork(name string, namespaces uintptr, mapped bool, env []string) (pid, socket int, err error) {
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, -1, err
	}
	defer syscall.Close(pair[1])
	const closed = ^uintptr(0)
	pid, err = syscall.ForkExec("/proc/self/exe", []string{name}, &syscall.ProcAttr{
		Dir: "/",
		// Nothing of the user's environment enters. Few threads start faster.
		Env: append(env, "GOMAXPROCS=2"),
		// The runtime opens /dev/null in place of the three that are missing.
		Files: []uintptr{closed, closed, closed, uintptr(pair[1])},
		Sys: &syscall.SysProcAttr{
			// Go borrows the parent's memory like this for every child but one whose
			// ids it must map before the exec. A copy would cost a millisecond.
			Cloneflags:  namespaces | syscall.CLONE_VM | syscall.CLONE_VFORK,
			AmbientCaps: capabilities(mapped),
			// With no controlling terminal, /dev/tty inside is not the user's.
			Setsid:    true,
			Pdeathsig: syscall.SIGKILL,
		},
	})
	if err != nil {
		_ = syscall.Close(pair[0])
		return 0, -1, err
	}
	return pid, pair[0], nil
}

// mapIDs gives this process's uid and gid, and no others, to a child's namespace.
func mapIDs(pid int) error {
	only := func(id int) string { return strconv.Itoa(id) + " " + strconv.Itoa(id) + " 1\n" }
	for _, file := range [][2]string{{"uid_map", only(syscall.Geteuid())}, {"setgroups", "deny"}, {"gid_map", only(syscall.Getegid())}} {
		fd, err := syscall.Open("/proc/"+strconv.Itoa(pid)+"/"+file[0], syscall.O_WRONLY|syscall.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		_, err = syscall.Write(fd, []byte(file[1]))
		if err := errors.Join(err, syscall.Close(fd)); err != nil {
			return err
		}
	}
	return nil
}
