//go:build linux

package guest

import (
	"os"
	"os/signal"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// strays are the signals of a stray `kill 1`, which must not end the sandbox where
// Landlock cannot refuse it.
var strays = []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM}

// ignoreStrays takes no threads, as package signal would. It is for a guest that starts
// only commands, each of which is given its own caller's dispositions.
func ignoreStrays() {
	ignore := [4]uint64{1} // a struct sigaction starts with its handler
	for _, s := range strays {
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(s), uintptr(unsafe.Pointer(&ignore)), 0, sigsetSize, 0, 0) // it cannot fail
	}
}

// swallowStrays is for a guest that may start other programs, which would inherit the ignoring.
func swallowStrays() {
	for _, s := range strays {
		if !signal.Ignored(s) {
			signal.Notify(make(chan os.Signal, 1), s)
		}
	}
}
