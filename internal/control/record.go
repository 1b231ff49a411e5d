// Package control is how commands find and steer a running sandbox. There is no
// daemon: each supervisor keeps a record and a socket in the user's run folder.
//
// A sandbox is alive while its record is locked, so neither a crash nor a reused
// process id can mislead. The socket serves only this user's processes, and of
// those none that runs in a sandbox, even one that can see the folder.
package control

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/kernel"
	"paddock/internal/userenv"
)

// Version is that of the record, and of what is said over the socket.
const Version = 1

const (
	recordSuffix, socketSuffix = ".json", ".sock"
	maxRecord                  = 64 << 10
)

// Record describes a running sandbox.
type Record struct {
	Version int    `json:"version"`
	Name    string `json:"name"`
	Project string `json:"project"`
	// ProjectKey stands for Project, whose bytes JSON may not keep.
	ProjectKey string `json:"projectKey"`
	// Dir is the start folder.
	Dir string `json:"dir"`
	// Program is the main command without its arguments; `paddock start` has none.
	Program string `json:"program"`
	// PID is the supervisor's.
	PID     int       `json:"pid"`
	Started time.Time `json:"started"`
	// Build tells the supervisor's program from any other, or is "".
	Build string `json:"build,omitempty"`

	runDir string
}

// Of reports whether the sandbox belongs to project.
func (r Record) Of(project string) bool { return r.ProjectKey == fsutil.Key(project) }

func (r Record) path(suffix string) string { return filepath.Join(r.runDir, r.Name+suffix) }

// List returns the running sandboxes, the oldest first.
func List(env userenv.Env) ([]Record, error) {
	names, err := recordNames(env)
	var records []Record
	for _, name := range names {
		if record, held := read(env, name); held && record.Version > 0 {
			records = append(records, record)
		}
	}
	slices.SortFunc(records, func(a, b Record) int { return cmp.Or(a.Started.Compare(b.Started), cmp.Compare(a.Name, b.Name)) })
	return records, err
}

// Count returns the number of records, of living and of dead sandboxes.
func Count(env userenv.Env) (records int) {
	dir, err := unix.Open(env.RunDir(), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(dir)
	_ = kernel.ReadDir(dir, make([]byte, 8<<10), func(name []byte, _ uint8, _ uint64) bool {
		if bytes.HasSuffix(name, []byte(recordSuffix)) {
			records++
		}
		return true
	})
	return records
}

func recordNames(env userenv.Env) ([]string, error) {
	entries, err := os.ReadDir(env.RunDir())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fault.Wrap(err, "cannot list the running sandboxes", "make "+env.Tilde(env.RunDir())+" readable")
	}
	var names []string
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), recordSuffix); ok && CheckName(name) == nil {
			names = append(names, name)
		}
	}
	return names, nil
}

// read reports whether a supervisor holds name. The record has no version until
// its sandbox is up.
func read(env userenv.Env, name string) (record Record, held bool) {
	f, err := os.OpenFile(filepath.Join(env.RunDir(), name+recordSuffix), os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return record, false
	}
	defer f.Close()
	if !locked(f.Fd()) {
		return record, false
	}
	// A newer record may have other fields; Open refuses it by its version.
	_ = json.NewDecoder(io.LimitReader(f, maxRecord)).Decode(&record)
	record.Name, record.runDir = name, env.RunDir()
	return record, true
}

// locked asks about the lock, which unlike trying it cannot get in a claim's way.
func locked(fd uintptr) bool {
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(fd, kernel.GetLock, &lock) == nil && lock.Type != unix.F_UNLCK
}

// alive is read without the reading.
func alive(runDir, name string) bool {
	fd, err := unix.Open(runDir+"/"+name+recordSuffix, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	return locked(uintptr(fd))
}

// Outside refuses to steer sandboxes from within one. It only explains: the
// socket is what guards.
func Outside(env userenv.Env) error {
	if !env.Inside() {
		return nil
	}
	return fault.New(fmt.Sprintf("this is the inside of sandbox %s, where sandboxes cannot be seen or steered", env.Get(userenv.InsideVar)),
		"run this command in a terminal outside the sandbox")
}

// Find returns the running sandbox called name or, if that is empty, the latest
// one of project.
func Find(env userenv.Env, name, project string) (Record, error) {
	if err := Outside(env); err != nil {
		return Record{}, err
	}
	if CheckName(name) == nil {
		if record, held := read(env, name); held && record.Version > 0 {
			return record, nil
		}
	}
	records, err := List(env)
	if err != nil {
		return Record{}, err
	}
	var names []string
	for _, record := range slices.Backward(records) {
		if name == "" && record.Of(project) {
			return record, nil
		}
		names = append(names, record.Name)
	}
	cause := fmt.Sprintf("no running sandbox is called %q", name)
	if name == "" {
		cause = "no sandbox is running in " + env.Tilde(project)
	}
	if len(names) == 0 {
		return Record{}, fault.New(cause, "none is running; start one with `paddock start` or `paddock run`")
	}
	return Record{}, fault.New(cause, "name one that is running: "+strings.Join(names, ", "))
}

// Sweep removes the records and sockets of dead sandboxes, and returns their
// names. With dryRun it only finds them.
func Sweep(env userenv.Env, dryRun bool) ([]string, error) {
	names, err := recordNames(env)
	var dead []string
	runDir := env.RunDir()
	for _, name := range names {
		if alive(runDir, name) {
			continue
		}
		if dryRun {
			dead = append(dead, name)
			continue
		}
		unlock := lockNames(env, unix.LOCK_EX)
		switch claim, claimErr := take(Record{Name: name, runDir: runDir}); {
		case claimErr == nil:
			dead, err = append(dead, name), errors.Join(err, claim.Release())
		case !errors.Is(claimErr, errTaken):
			err = errors.Join(err, claimErr)
		}
		unlock()
	}
	return dead, err
}
