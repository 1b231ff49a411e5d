package sandbox

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/plan"
)

const (
	// carryEvery bounds what a killed supervisor can lose of a carried file.
	carryEvery = 500 * time.Millisecond
	maxCarried = 256 << 20
)

// carried is a granted file in home that the sandbox has a copy of, because a
// mount of a single file cannot be renamed over.
type carried struct {
	plan.Carried
	// inside and outside are what each side held after the last copy; nil is no file.
	inside, outside []byte
	seen            fs.FileInfo
}

// startCarrying copies the carried files into home, and out again as they change.
func (s *Sandbox) startCarrying(home *os.Root) error {
	var files []*carried
	for _, c := range s.plan.Carried {
		file := &carried{Carried: c}
		if err := s.carryIn(home, file); err != nil {
			return fault.Wrap(err, "cannot copy "+s.Env.Tilde(c.Path)+" into the sandbox", "grant the folder that holds it instead")
		}
		files = append(files, file)
	}
	if len(files) == 0 {
		return nil
	}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for tick := time.Tick(carryEvery); ; {
			select {
			case <-s.ctx.Done():
				return
			case <-tick:
				for _, file := range files {
					_ = s.carryOut(home, file, false) // tried again, and reported, at exit
				}
			}
		}
	}()
	s.onClose(func() (err error) {
		<-stopped
		for _, file := range files {
			if failure := s.carryOut(home, file, true); failure != nil {
				err = errors.Join(err, fault.Wrap(failure, "cannot save "+s.Env.Tilde(file.Path), "grant the folder that holds it instead"))
			}
		}
		return err
	})
	return nil
}

func (s *Sandbox) inHome(file string) (string, bool) { return strings.CutPrefix(file, s.Env.Home+"/") }

func (s *Sandbox) carryIn(home *os.Root, c *carried) error {
	info, err := os.Stat(c.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		c.outside, err = os.ReadFile(c.Path)
		c.inside = c.outside
	}
	if err != nil {
		return err
	}
	name, _ := s.inHome(c.Path)
	return errors.Join(home.WriteFile(name, c.inside, info.Mode().Perm()), home.Chtimes(name, time.Time{}, info.ModTime()))
}

// carryOut saves the sandbox's copy if it has changed. Until the last time, it
// waits for the copy to have stood still, so as not to save half of a write.
func (s *Sandbox) carryOut(home *os.Root, c *carried, last bool) error {
	// A program that renames over the link leaves its file under that name.
	name, ok := s.inHome(c.Name)
	info, err := home.Lstat(name)
	if !ok || err != nil || !info.Mode().IsRegular() {
		name, _ = s.inHome(c.Path)
		info, err = home.Lstat(name)
	}
	if err != nil || !info.Mode().IsRegular() {
		return nil //nolint:nilerr // what is removed or replaced by a link inside stays as it is outside
	}
	if !last && (time.Since(info.ModTime()) < carryEvery/2 || (c.seen != nil && c.seen.ModTime().Equal(info.ModTime()))) {
		return nil
	}
	data, err := readCopy(home, name, info)
	if c.seen = info; err != nil || (c.inside != nil && bytes.Equal(data, c.inside)) {
		return err
	}
	saved := data
	if outside, err := os.ReadFile(c.Path); err == nil && !bytes.Equal(outside, c.inside) && !bytes.Equal(outside, data) {
		if bytes.HasPrefix(outside, c.outside) && bytes.HasPrefix(data, c.inside) && bytes.HasSuffix(c.inside, []byte("\n")) {
			// Both sides added to the end, as to a log.
			saved = append(outside, data[len(c.inside):]...) //nolint:gocritic // outside is not used again
		} else if err := s.keepReplaced(c.Path, outside); err != nil {
			return err
		}
	}
	if err := saveCarried(c.Path, saved, info.Mode().Perm()&0o666); err != nil {
		return err
	}
	c.inside, c.outside = data, saved
	return nil
}

func readCopy(home *os.Root, name string, seen fs.FileInfo) ([]byte, error) {
	f, err := home.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !os.SameFile(info, seen) {
		return nil, errors.New("it changed while it was read")
	}
	data, err := io.ReadAll(io.LimitReader(f, maxCarried+1))
	if len(data) > maxCarried {
		return nil, fmt.Errorf("it has grown past %d MiB", maxCarried>>20)
	}
	return data, err
}

// saveCarried replaces the file, or where its folder does not allow that, rewrites it.
func saveCarried(file string, data []byte, mode fs.FileMode) error {
	err := fsutil.WriteAtomic(file, data, mode)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EBUSY) {
		return os.WriteFile(file, data, mode)
	}
	return err
}

// keepReplaced saves what the host wrote to a carried file during the run.
func (s *Sandbox) keepReplaced(file string, data []byte) error {
	kept := filepath.Join(s.Env.StateDir(), "replaced", fsutil.Key(string(data))+"-"+filepath.Base(file))
	s.warnf("%s changed both inside and outside; the sandbox's version stands, and the other is kept as %s", s.Env.Tilde(file), s.Env.Tilde(kept))
	return fsutil.WriteAtomic(kept, data, 0o600)
}
