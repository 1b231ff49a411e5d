package limits

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ContinueAfter has the kernel send this process SIGCONT after a time. A
// suspended process sees no timer of its own expire.
func ContinueAfter(d time.Duration) (cancel func(), err error) {
	// struct sigevent, whose zero notify is SIGEV_SIGNAL.
	event := struct {
		value          uint64
		signal, notify int32
		_              [48]byte
	}{signal: int32(unix.SIGCONT)}
	var id int32
	_, _, errno := unix.Syscall(unix.SYS_TIMER_CREATE, unix.CLOCK_MONOTONIC, uintptr(unsafe.Pointer(&event)), uintptr(unsafe.Pointer(&id)))
	if errno != 0 {
		return nil, errno
	}
	cancel = func() { _, _, _ = unix.Syscall(unix.SYS_TIMER_DELETE, uintptr(id), 0, 0) }
	// It repeats, in case the process is stopped again before it has ended.
	when := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d)), Interval: unix.Timespec{Sec: 1}}
	if _, _, errno = unix.Syscall6(unix.SYS_TIMER_SETTIME, uintptr(id), 0, uintptr(unsafe.Pointer(&when)), 0, 0, 0); errno != 0 {
		cancel()
		return nil, errno
	}
	return cancel, nil
}
