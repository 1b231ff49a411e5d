//go:build linux

package spawn

import (
	"strconv"
	"syscall"

	"paddock/internal/kernel/cpus"
)

const (
	// slackVar tells a guest the timer slack, in nanoseconds, that its commands are to have.
	slackVar = "PADDOCK_TIMER_SLACK"
	// guestSlack keeps the Go runtime's monitor from waking a hundred times during a start.
	guestSlack = 1_000_000
)

// Fork starts a child with env among its variables, and returns the socket whose
// other end is the child's descriptor 3.
type Fork func(env ...string) (pid, socket int, err error)

// paced runs fork, on a thread of its own, so that the child comes up sooner: away from
// the busy processor, and with lazy timers. The guest passes neither on to a command.
func paced(fork Fork, busy uint32) (pid, socket int, err error) {
	var env []string
	if slack, _, errno := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_GET_TIMERSLACK, 0, 0); errno == 0 && 0 < slack && slack < guestSlack {
		_, _, _ = syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_TIMERSLACK, guestSlack, 0) // only speed depends on it
		env = append(env, slackVar+"="+strconv.Itoa(int(slack)))
	}
	back := cpus.Leave(busy)
	if pid, socket, err = fork(env...); back != (cpus.Set{}) {
		if err == nil {
			back.GiveAll(pid)
		}
		_ = back.Give(0) // it has just had them
	}
	return pid, socket, err
}
