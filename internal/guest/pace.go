//go:build linux

package guest

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"paddock/internal/kernel/cpus"
)

// SlackVar holds the timer slack that the supervisor had, if it gave the guest another.
const SlackVar = "PADDOCK_TIMER_SLACK"

// resumePace undoes, for the calling thread and so for the commands, what sped up the
// guest's start. Call it once the supervisor has spoken: it has then given the first thread
// its processors back, but may have missed one that was being made.
func resumePace() {
	if slack, err := strconv.ParseUint(os.Getenv(SlackVar), 10, 32); err == nil {
		_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(slack), 0, 0, 0) // it cannot fail
	}
	if all := cpus.Of(os.Getpid()); all != cpus.Of(0) {
		_ = all.Give(0) // they were there a moment ago
	}
}
