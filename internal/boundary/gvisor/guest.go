//go:build linux

package gvisor

import (
	"errors"
	"os"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"paddock/internal/link"
)

// GuestName is the role of the first process in gVisor.
const GuestName = link.GuestName + "-gvisor"

// Guest serves the host, whose stream is its stdin.
func Guest() error {
	if os.Geteuid() == 0 {
		return errors.New("this runsc cannot give the sandbox your user id")
	}
	guest := link.Guest{Unconfined: true, SignalResizes: true}
	err := unix.Statx(unix.AT_FDCWD, "/", unix.AT_NO_AUTOMOUNT, 0, new(unix.Statx_t))
	if errors.Is(err, unix.EINVAL) && runtime.GOARCH == "amd64" {
		guest.Env = withStatxLibrary
	}
	// A read that blocks would hold up the one processor.
	if err := unix.SetNonblock(0, true); err != nil {
		return err
	}
	return guest.Serve(os.NewFile(0, "link"))
}

func withStatxLibrary(env []string) []string {
	const preload = "LD_PRELOAD="
	if at := slices.IndexFunc(env, func(variable string) bool { return strings.HasPrefix(variable, preload) }); at >= 0 {
		env[at] += ":" + statxPath
		return env
	}
	return append(env, preload+statxPath)
}
