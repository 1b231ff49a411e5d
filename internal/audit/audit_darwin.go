package audit

import (
	"context"
	"errors"
	"time"

	"paddock/internal/fault"
	"paddock/internal/profile"
	"paddock/internal/userenv"
)

// What can be watched for.
const opened, written = 1, 2

// watcher lets the probe's word stand. macOS has no mounts that could show it a
// copy under the name of the host's file.
type watcher struct{}

func newWatcher() *watcher { return &watcher{} }

func (*watcher) close() {}

func (*watcher) watch(string, uint32) func() bool { return func() bool { return true } }

// seemsEnclosed is false, so whatever the probe reaches counts as the machine's.
func seemsEnclosed() bool { return false }

func (*trial) isScratch(string) bool { return false }

// Agent refuses: without namespaces it would edit the user's real settings.
func Agent(context.Context, userenv.Env, *profile.Profile, string, time.Duration) (Report, error) {
	return Report{}, fault.New("macOS cannot set an agent apart for an audit", "audit a wrapper instead: `paddock audit -- WRAPPER`")
}

// Room refuses, as Agent does.
func Room([]string) error { return errors.New(RoomName + " runs only on Linux") }
