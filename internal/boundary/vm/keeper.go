//go:build linux

package vm

import (
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// KeeperName is the role that starts the file server and QEMU, in the engine's sandbox.
const KeeperName = "paddock-vm"

// serverCapabilities hold in the file server's own user namespace, where only the
// user exists. It asks for them all at its start, and then keeps a few.
var serverCapabilities = []uintptr{
	unix.CAP_SYS_CHROOT, unix.CAP_SETPCAP, unix.CAP_SETUID, unix.CAP_SETGID, unix.CAP_FSETID,
	unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_MKNOD, unix.CAP_SETFCAP,
}

// Keep runs the two command lines on either side of "--". It ends with the first
// of them, since QEMU would wait for ever for a file server that has died.
func Keep(args []string) error {
	split := slices.Index(args, "--")
	if split < 1 || split == len(args)-1 {
		return errors.New(KeeperName + " is started by paddock, not by hand")
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: filesSocket})
	if err != nil {
		return err
	}
	defer listener.Close()
	socket, err := listener.File()
	if err != nil {
		return err
	}
	if _, err := launch(args[split+1:], os.Stdin, nil); err != nil {
		return err
	}
	if err := keepGroups(); err != nil {
		return fmt.Errorf("install a seccomp filter: %w", err)
	}
	// The server makes no mount namespace, so it sees what is granted or covered later.
	server, err := launch(args[:split], socket, &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}},
		AmbientCaps: serverCapabilities,
	})
	if err != nil {
		return err
	}
	for {
		ended, err := syscall.Wait4(-1, nil, 0, nil)
		if ended == server {
			return errors.New("the file server has ended")
		}
		if !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}

// keepGroups makes setgroups do nothing, and succeed, for what this thread starts.
// The file server expects to be root and insists on leaving root's groups. These
// are the user's, which only root could leave and a native sandbox has as well.
func keepGroups() error {
	runtime.LockOSThread()
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_SETGROUPS, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}

// launch starts a program with socket as its descriptor 3, and closes the socket.
func launch(argv []string, socket *os.File, attributes *syscall.SysProcAttr) (int, error) {
	defer socket.Close()
	if err := unix.SetNonblock(int(socket.Fd()), false); err != nil {
		return 0, err
	}
	pid, err := syscall.ForkExec(argv[0], argv, &syscall.ProcAttr{Files: []uintptr{2, 2, 2, socket.Fd()}, Sys: attributes})
	if err != nil {
		return 0, fmt.Errorf("start %s: %w", argv[0], err)
	}
	return pid, nil
}
