package guard

import (
	"crypto/rand"
	"errors"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/fsutil"
	"paddock/internal/kernel"
)

// A record's lock can outlast its run: a child that was being started shares it, and
// takes some milliseconds to die. So the record's name says whose it is.

// lingering bounds one start's wait for such locks.
const lingering = 3 * time.Second

// processSpace names the boot and namespace in which process ids mean what they
// mean here. It is "" if that cannot be told.
var processSpace = sync.OnceValue(func() string {
	boot, bootErr := kernel.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, err := os.Readlink("/proc/self/ns/pid")
	if bootErr != nil || err != nil {
		return ""
	}
	return fsutil.Key(string(boot) + namespace)
})

func recordName(pid int) string {
	return rand.Text() + "." + processSpace() + "." + strconv.Itoa(pid) + ".jsonl"
}

// ownerIsGone is false where the name does not tell.
func ownerIsGone(name string) bool {
	fields := strings.Split(name, ".")
	if len(fields) != 4 || fields[1] == "" || fields[1] != processSpace() {
		return false
	}
	pid, err := strconv.Atoi(fields[2])
	return err == nil && pid > 0 && errors.Is(unix.Kill(pid, 0), unix.ESRCH)
}

// lockIfDead takes the lock of a record whose run is over.
func lockIfDead(fd int, name string, deadline time.Time) bool {
	for unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) != nil {
		if !ownerIsGone(name) || time.Now().After(deadline) {
			return false
		}
		time.Sleep(time.Millisecond)
	}
	return true
}
