package control

import (
	"errors"
	"net"
	"os"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"
)

// atSocket calls use with an address for the sandbox's socket. An address holds
// only 104 bytes, so it starts from a working folder of this thread's own.
func (r Record) atSocket(use func(*net.UnixAddr) error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends here
		if err := unix.PthreadChdir(r.runDir); err != nil {
			done <- &os.PathError{Op: "open", Path: r.runDir, Err: err}
			return
		}
		done <- use(&net.UnixAddr{Net: "unix", Name: r.Name + socketSuffix})
	}()
	return <-done
}

// peer returns the status of the process at the other end, if it is this user's.
// The Seatbelt profile keeps every sandboxed process away from the socket.
func peer(socket *net.UnixConn) (pid int, status processStatus, err error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, 0, err
	}
	var credentials *unix.Xucred
	var pidErr error
	controlErr := raw.Control(func(fd uintptr) {
		credentials, err = unix.GetsockoptXucred(int(fd), unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
		pid, pidErr = unix.GetsockoptInt(int(fd), unix.SOL_LOCAL, unix.LOCAL_PEERPID)
	})
	if err := errors.Join(controlErr, err, pidErr); err != nil {
		return 0, 0, err
	}
	if int(credentials.Uid) != os.Geteuid() {
		return 0, 0, errors.New("it belongs to another user")
	}
	return pid, statusOf(strconv.Itoa(pid)), nil
}

// processStatus is a process's p_stat, or zero for one that is gone.
type processStatus int8

func statusOf(pid string) processStatus {
	id, _ := strconv.Atoi(pid)
	process, err := unix.SysctlKinfoProc("kern.proc.pid", id)
	if err != nil {
		return 0
	}
	return processStatus(process.Proc.P_stat)
}

func (s processStatus) suspended() bool {
	const stopped = 4 // SSTOP
	return s == stopped
}
