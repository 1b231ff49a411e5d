//go:build linux

package container

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"paddock/internal/image"
	"paddock/internal/link"
	"paddock/internal/plan"
)

// GuestName is the role of a container's first process.
const GuestName = link.GuestName + "-container"

const guestPath = plan.RunDir + "/" + GuestName

// expectation is what the host asked of the engine.
type expectation struct {
	Mounts []mount
	// Own is a path that belongs to the user.
	Own   string
	Image bool
}

// Guest serves the host, once it has seen that the engine did as it was asked.
func Guest() error {
	if os.Getpid() != 1 {
		return errors.New(GuestName + " is started by paddock, as a container's first process")
	}
	var expected expectation
	return link.Guest{
		Prepare: func(_ plan.Layout, setup []byte) error {
			if err := json.Unmarshal(setup, &expected); err != nil {
				return err
			}
			return expected.check()
		},
		Env: func(env []string) []string {
			if expected.Image {
				return image.Environment(env, os.Environ())
			}
			return env
		},
	}.ServeStdio()
}

// check is needed because an engine takes paths, not handles, and follows links:
// another sandbox could swap one after the host has looked.
func (e expectation) check() error {
	for _, m := range e.Mounts {
		if strings.HasPrefix(m.Target, pinsPath+"/") {
			if _, err := os.Lstat(m.Target); !errors.Is(err, os.ErrPermission) {
				return fmt.Errorf("the engine left %s open", pinsPath)
			}
			continue
		}
		var stat unix.Stat_t
		var system unix.Statfs_t
		switch err := errors.Join(unix.Lstat(m.Target, &stat), unix.Statfs(m.Target, &system)); {
		case err != nil:
			return fmt.Errorf("the engine did not mount %s: %w", m.Target, err)
		case stat.Rdev != m.Rdev || !m.Device && (stat.Dev != m.Dev || stat.Ino != m.Ino):
			return fmt.Errorf("the engine mounted another %s: it changed during the start, or the engine has its own view of files, as Docker Desktop and a snap have", m.Target)
		case m.ReadOnly && system.Flags&unix.ST_RDONLY == 0:
			return fmt.Errorf("the engine left %s writable", m.Target)
		case m.Target == e.Own && int(stat.Uid) != os.Getuid():
			return errors.New("the engine maps users so that files in the project would not be yours")
		}
	}
	return nil
}
