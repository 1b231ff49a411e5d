//go:build linux

package gvisor

import (
	"errors"
	"os"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"paddock/internal/image"
	"paddock/internal/link"
	"paddock/internal/plan"
)

// GuestName is the role of the first process in gVisor.
const GuestName = link.GuestName + "-gvisor"

// Guest serves the host, whose stream is its stdin.
func Guest() error {
	if os.Geteuid() == 0 {
		return errors.New("this runsc cannot give the sandbox your user id")
	}
	err := unix.Statx(unix.AT_FDCWD, "/", unix.AT_NO_AUTOMOUNT, 0, new(unix.Statx_t))
	needsLibrary := errors.Is(err, unix.EINVAL) && runtime.GOARCH == "amd64"
	var ofImage []string
	guest := link.Guest{
		Unconfined: true, SignalResizes: true,
		Prepare: func(_ plan.Layout, setup []byte) error {
			ofImage = strings.FieldsFunc(string(setup), func(r rune) bool { return r == 0 })
			return nil
		},
		Env: func(env []string) []string {
			if env = image.Environment(env, ofImage); needsLibrary {
				return withStatxLibrary(env)
			}
			return env
		},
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
