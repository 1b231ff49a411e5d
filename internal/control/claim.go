package control

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/kernel"
	"paddock/internal/userenv"
)

const (
	// maxName keeps a name usable as a host name, and its socket's path short.
	maxName = 48
	maxStem = 20
	// suffixLetters spell no word, and none is easily taken for another.
	suffixLetters = "bcdfghjkmnpqrstvwxz23456789"
	suffixLength  = 4
)

var errTaken = errors.New("the name is taken")

// CheckName says what is wrong with a sandbox's name, if anything.
func CheckName(name string) error {
	odd := func(r rune) bool { return !alphanumeric(r) && r != '-' && r != '_' && r != '.' }
	if name == "" || len(name) > maxName || !alphanumeric(rune(name[0])) || strings.ContainsFunc(name, odd) {
		return fault.New(fmt.Sprintf("%q cannot be a sandbox's name", name),
			fmt.Sprintf("use up to %d letters, digits, '-', '_' and '.', starting with a letter or digit", maxName))
	}
	return nil
}

func alphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}

// makeName adds a random suffix, so that the name also tells logs apart.
func makeName(project string) string {
	words := strings.FieldsFunc(strings.ToLower(filepath.Base(project)), func(r rune) bool { return !alphanumeric(r) })
	stem := strings.Join(words, "-")
	if stem = strings.TrimRight(stem[:min(len(stem), maxStem)], "-"); stem == "" {
		stem = "sandbox"
	}
	name := []byte(stem + "-")
	for range suffixLength {
		name = append(name, suffixLetters[rand.IntN(len(suffixLetters))])
	}
	return string(name)
}

// Claim is a supervisor's hold on a name.
type Claim struct {
	Record
	file *os.File
}

// NewClaim takes name for this process, or makes one up if it is empty. Others
// see the sandbox only once it serves.
func NewClaim(env userenv.Env, name, project, program string) (*Claim, error) {
	record := Record{
		Version: Version, Name: name, Project: project, ProjectKey: fsutil.Key(project),
		Dir: env.Dir, Program: program, PID: os.Getpid(), Started: time.Now(), Build: kernel.Build(), runDir: env.RunDir(),
	}
	defer lockNames(env, unix.LOCK_SH)()
	for {
		if name == "" {
			record.Name = makeName(project)
		}
		if err := CheckName(record.Name); err != nil {
			return nil, err
		}
		switch claim, err := take(record); {
		case err == nil:
			return claim, nil
		case !errors.Is(err, errTaken):
			return nil, fault.Wrap(err, "cannot record the sandbox", "make "+env.Tilde(env.RunDir())+" writable, or set XDG_STATE_HOME")
		case name != "":
			return nil, fault.New(fmt.Sprintf("a sandbox called %q is running already", name),
				"choose another --name, or end it with `paddock stop "+name+"`")
		}
	}
}

// lockNames keeps claims (LOCK_SH) apart from a sweep (LOCK_EX), which holds a dead
// name for a moment, so that it would seem taken. Nothing else rests on this lock.
func lockNames(env userenv.Env, how int) (unlock func()) {
	_ = os.MkdirAll(env.RunDir(), 0o700) // taking a name reports the failure
	dir, err := os.Open(env.RunDir())
	if err != nil {
		return func() {}
	}
	for errors.Is(unix.Flock(int(dir.Fd()), how), unix.EINTR) {
	}
	return func() {
		// A child that is being started shares the descriptor, and so the lock.
		_ = unix.Flock(int(dir.Fd()), unix.LOCK_UN)
		_ = dir.Close()
	}
}

func take(record Record) (*Claim, error) {
	path := record.path(recordSuffix)
	for {
		f, err := create(path)
		if err != nil {
			return nil, err
		}
		err = unix.FcntlFlock(f.Fd(), kernel.SetLock, &unix.Flock_t{Type: unix.F_WRLCK})
		var held unix.Stat_t
		if err == nil {
			err = unix.Fstat(int(f.Fd()), &held)
		}
		if err == nil && held.Nlink > 0 && held.Size == 0 {
			return &Claim{Record: record, file: f}, nil
		}
		if err == nil && held.Nlink > 0 {
			// Written over in place, a dead sandbox's record would seem alive for a moment.
			err = os.Remove(path)
		}
		_ = f.Close()
		if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
			return nil, errTaken
		}
		if err != nil {
			return nil, err
		}
	}
}

func create(path string) (*os.File, error) {
	const flags = os.O_RDWR | os.O_CREATE | unix.O_NOFOLLOW
	f, err := os.OpenFile(path, flags, 0o600)
	if !errors.Is(err, fs.ErrNotExist) {
		return f, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	return os.OpenFile(path, flags, 0o600)
}

func (c *Claim) publish() error { return json.NewEncoder(c.file).Encode(c.Record) }

// Release gives the name up.
func (c *Claim) Release() error {
	// The record goes last: with it gone the name, and so the socket, is anyone's.
	return errors.Join(remove(c.path(socketSuffix)), remove(c.path(recordSuffix)), c.file.Close())
}

func remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
