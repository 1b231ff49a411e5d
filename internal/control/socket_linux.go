package control

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"paddock/internal/kernel"
)

// atSocket calls use with an address for the sandbox's socket. An address holds
// only 108 bytes, so it goes through a descriptor for the folder.
func (r Record) atSocket(use func(*net.UnixAddr) error) error {
	dir, err := unix.Open(r.runDir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return &os.PathError{Op: "open", Path: r.runDir, Err: err}
	}
	defer unix.Close(dir)
	return use(&net.UnixAddr{Net: "unix", Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir, r.Name+socketSuffix)})
}

// peer returns the status of the process at the other end, if it is this user's
// and in this process namespace, as no sandboxed process is.
func peer(socket *net.UnixConn) (pid int, status processStatus, err error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, "", err
	}
	var credentials *unix.Ucred
	var handle int
	var handleErr error
	controlErr := raw.Control(func(fd uintptr) {
		credentials, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		handle, handleErr = unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_PEERPIDFD)
	})
	if controlErr == nil && handleErr == nil {
		defer unix.Close(handle)
	}
	if err := errors.Join(controlErr, err); err != nil {
		return 0, "", err
	}
	if int(credentials.Uid) != os.Geteuid() {
		return 0, "", errors.New("it belongs to another user")
	}
	pid = int(credentials.Pid)
	status = statusOf(strconv.Itoa(pid))
	// If the peer is gone, its id may have passed to another process. Before
	// Linux 6.5 there is no way to tell.
	gone := handleErr != nil && !errors.Is(handleErr, unix.ENOPROTOOPT) ||
		handleErr == nil && errors.Is(unix.PidfdSendSignal(handle, 0, nil, 0), unix.ESRCH)
	if gone || status.depth() == 0 || status.depth() != ownDepth() {
		return 0, "", errors.New("a sandbox or container lies between the two")
	}
	return pid, status, nil
}

// processStatus is the text of /proc/PID/status, or "" for a process that is gone.
type processStatus string

func statusOf(pid string) processStatus {
	text, _ := kernel.ReadFile("/proc/" + pid + "/status")
	return processStatus(text)
}

// knownDepth is this process's, which never changes, or zero before it has been read.
var knownDepth atomic.Int32

func ownDepth() int {
	if knownDepth.Load() == 0 {
		knownDepth.Store(int32(statusOf("self").depth()))
	}
	return int(knownDepth.Load())
}

// field cannot be misled by the process's name, in which the kernel escapes line breaks.
func (s processStatus) field(name string) string {
	_, rest, _ := strings.Cut(string(s), "\n"+name+":\t")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

// depth is the number of process namespaces in which it has an id.
func (s processStatus) depth() int { return len(strings.Fields(s.field("NSpid"))) }

func (s processStatus) suspended() bool { return strings.HasPrefix(s.field("State"), "T") }
