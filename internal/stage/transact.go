package stage

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/kernel"
)

// transaction is the record that is on the disk before the project is touched.
// Whoever finds it rolls its changes back; removing it commits them.
type transaction struct {
	Undo bool `json:"undo,omitempty"`
	// Changes are positions in the manifest's list.
	Changes []int `json:"changes"`
	// Unlocked has the read-only folders that are opened for the while, with their modes.
	Unlocked map[fsutil.Name]uint32 `json:"unlocked,omitempty"`
}

// spareName is what a file is called until it is complete.
const spareName = ".paddock-apply.tmp"

// fewFiles is the number up to which flushing each file beats flushing the disk.
const fewFiles = 32

func (s *Stage) backupDir() string { return filepath.Join(s.dir, "undo") }

func (s *Stage) backup(path string) string { return filepath.Join(s.backupDir(), fsutil.Key(path)) }

// transact makes the chosen changes, forwards or backwards, or none of them.
func (s *Stage) transact(chosen []*Change, undo bool) error {
	if len(chosen) == 0 {
		return nil
	}
	// Two stages of one project must not both find the way clear.
	mark, err := fsutil.Lock(busyMark(s.env, string(s.Project)) + ".lock")
	if err != nil {
		return err
	}
	defer mark.Close()
	moves, conflicts, err := s.check(chosen, undo)
	if len(conflicts) > 0 {
		return s.conflict(conflicts, undo)
	}
	if err == nil {
		err = s.begin(moves, undo)
	}
	if err != nil {
		return unchanged(err)
	}
	doing, before := s.Doing, make([]Change, len(chosen))
	if err = s.carryOut(moves, undo, false); err == nil {
		for i, c := range chosen {
			before[i] = *c
		}
		if err = s.commit(chosen, moves, undo); err == nil {
			return nil
		}
		for i, c := range chosen {
			*c = before[i]
		}
	}
	s.Doing = doing
	if failed := s.rollBack(); failed != nil {
		return errors.Join(err, failed)
	}
	return unchanged(err)
}

func unchanged(err error) error {
	remedy := "mend that, and run the command again"
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		remedy = "make room on that disk, and run the command again"
	}
	return fault.Wrap(err, "nothing was changed", remedy)
}

// begin keeps the files that are about to go, and writes the transaction down.
func (s *Stage) begin(moves []move, undo bool) error {
	doing := &transaction{Undo: undo, Unlocked: map[fsutil.Name]uint32{}}
	position := make(map[*Change]int, len(s.Changes))
	for i, c := range s.Changes {
		position[c] = i
	}
	// A backup moves its file's ctime, so the sums that then vouch for it go first.
	if err := errors.Join(os.MkdirAll(s.backupDir(), 0o700), s.save()); err != nil {
		return err
	}
	seen := map[string]bool{}
	for _, m := range moves {
		doing.Changes = append(doing.Changes, position[m.Change])
		for dir := filepath.Dir(m.path); !seen[dir] && s.upper(dir) != ""; dir = filepath.Dir(dir) {
			seen[dir] = true
			if e, _ := look(dir); e.isDir() && e.Mode&unix.S_IRWXU != unix.S_IRWXU {
				doing.Unlocked[fsutil.Name(dir)] = e.Mode
			}
		}
		if undo || !m.from.isFile() {
			continue
		}
		if err := s.next(); err != nil {
			return err
		}
		_ = os.Remove(s.backup(m.path))
		if err := place(m.path, s.backup(m.path), m.from, true, len(moves) <= fewFiles); err != nil {
			return err
		}
	}
	if err := errors.Join(flush(s.backupDir(), len(moves) > fewFiles), os.WriteFile(busyMark(s.env, string(s.Project)), nil, 0o600)); err != nil {
		return err
	}
	s.Doing = doing
	if err := s.save(); err != nil {
		s.Doing = nil
		return err
	}
	return nil
}

func (s *Stage) commit(chosen []*Change, moves []move, undo bool) error {
	moved := make(map[*Change]bool, len(moves))
	for _, m := range moves {
		moved[m.Change] = true
	}
	number := s.lastApply() + 1
	for _, c := range chosen {
		if c.Applied = number; undo {
			c.Applied = 0
		} else if !moved[c] {
			// The user had made the same change, and it is not for undo to take back.
			c.Old = c.New
		}
	}
	s.Doing = nil
	if err := s.save(); err != nil {
		return err
	}
	_ = os.Remove(busyMark(s.env, string(s.Project)))
	return nil
}

// rollBack restores what s.Doing has changed so far. It can be cut short and
// run again, and leaves alone a file that is no longer as either side has it.
func (s *Stage) rollBack() error {
	var moves []move
	err := s.unlock()
	for _, i := range s.Doing.Changes {
		m := s.Changes[i].move(!s.Doing.Undo)
		_ = inParent(filepath.Join(filepath.Dir(m.path), spareName), unix.Unlink)
		now, _ := look(m.path)
		made, _ := holds(m.path, m.from)
		between := !now.exists() && m.from.kind() != m.to.kind()
		if made || between || now.isDir() && (m.from.isDir() || m.to.isDir()) {
			moves = append(moves, m)
		}
	}
	if err == nil {
		err = s.carryOut(moves, !s.Doing.Undo, true)
	}
	if err == nil {
		s.Doing = nil
		err = s.save()
	}
	if err != nil {
		return fault.Wrap(err, "an apply or undo of "+s.Name+" stopped half way, and could not be rolled back yet",
			"mend that; the next `paddock diff`, `apply` or `run` here then rolls it back")
	}
	_ = os.Remove(busyMark(s.env, string(s.Project)))
	return nil
}

func (s *Stage) unlock() error {
	for dir, mode := range s.Doing.Unlocked {
		if e, _ := look(string(dir)); e.isDir() {
			if err := chmod(string(dir), mode|unix.S_IRWXU); err != nil {
				return err
			}
		}
	}
	return nil
}

// carryOut takes the project through moves: removals from the leaves up, the rest
// from the top down, and folders' modes last, since they may forbid the rest.
// backwards means that the files come from the backups.
func (s *Stage) carryOut(moves []move, backwards, rollingBack bool) error {
	if err := s.unlock(); err != nil {
		return err
	}
	modes := map[string]uint32{}
	for dir, mode := range s.Doing.Unlocked {
		modes[string(dir)] = mode
	}
	var steps []func() error
	for _, m := range moves {
		if m.to.isDir() {
			modes[m.path] = m.to.Mode
		}
		if rollingBack && m.from.isDir() {
			_ = chmod(m.path, m.from.Mode|unix.S_IRWXU)
		}
	}
	for _, m := range slices.Backward(moves) {
		if m.from.exists() && (!m.to.exists() || m.from.isDir() != m.to.isDir()) {
			steps = append(steps, func() error { return remove(m) })
		}
	}
	times := timesFor(moves)
	for _, m := range moves {
		source := s.upper(m.path)
		if backwards {
			source = s.backup(m.path)
		}
		if !rollingBack {
			m.to.Written = times[m.to.Written]
		}
		if m.to.exists() {
			steps = append(steps, func() error { return s.put(m, source, backwards, len(moves) <= fewFiles) })
		}
	}
	for dir, mode := range modes {
		steps = append(steps, func() error {
			if e, err := look(dir); err != nil || !e.isDir() || e.Mode == mode {
				return err
			}
			return chmod(dir, mode)
		})
	}
	for _, step := range steps {
		if err := s.next(); err != nil {
			return err
		}
		if err := step(); err != nil {
			return err
		}
	}
	for _, root := range s.Roots {
		if s.Private != nil {
			root = s.Project // its own roots come and go
		}
		if err := flush(string(root), len(moves) > fewFiles); err != nil {
			return err
		}
	}
	return nil
}

// timesFor maps the files' times to the present, in the same order, so that make
// finds them newer than what was built on the host, and as fresh as they were
// among themselves.
func timesFor(moves []move) map[int64]int64 {
	var written []int64
	for _, m := range moves {
		written = append(written, m.to.Written)
	}
	slices.Sort(written)
	times, now := map[int64]int64{}, time.Now().UnixNano()
	for i, t := range written {
		times[t] = now - int64(len(written)-i)
	}
	return times
}

func remove(m move) error {
	how := unix.Unlink
	if m.from.isDir() {
		how = unix.Rmdir
	}
	err := inParent(m.path, how)
	// A rollback may find the step not yet taken, or the user's files in a new folder.
	if absent(err) || errors.Is(err, unix.EISDIR) || errors.Is(err, unix.ENOTEMPTY) && !m.to.exists() {
		return nil
	}
	return err
}

func (s *Stage) put(m move, source string, share, flush bool) error {
	if m.to.isDir() {
		err := inParent(m.path, func(name string) error { return unix.Mkdir(name, 0o700) })
		if errors.Is(err, unix.EEXIST) {
			return nil
		}
		return err
	}
	return inParent(m.path, func(name string) (err error) {
		spare := filepath.Join(filepath.Dir(name), spareName)
		_ = unix.Unlink(spare)
		// This also clears up after a rename between two names of one file, which does nothing.
		defer func() { _ = unix.Unlink(spare) }()
		switch m.to.kind() {
		case unix.S_IFLNK:
			err = unix.Symlink(string(m.to.Link), spare)
		case unix.S_IFREG:
			if err = place(source, spare, m.to, share, flush); err == nil {
				when := unix.NsecToTimespec(m.to.Written)
				err = unix.UtimesNanoAt(unix.AT_FDCWD, spare, []unix.Timespec{when, when}, unix.AT_SYMLINK_NOFOLLOW)
			}
		default:
			if err = unix.Mknod(spare, m.to.kind()|0o600, 0); err == nil {
				err = chmod(filepath.Join(filepath.Dir(m.path), spareName), m.to.Mode)
			}
		}
		if err == nil {
			err = s.next()
		}
		if err != nil {
			return err
		}
		return unix.Rename(spare, name)
	})
}

// place makes target a new name for the file at source, if share allows and the
// file system can, which needs no room and keeps all about it; or else a copy.
func place(source, target string, e Entry, share, flush bool) error {
	if share && inParent(source, func(name string) error { return unix.Link(name, target) }) == nil {
		return nil
	}
	from, err := openFile(source)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if _, err = io.Copy(to, from); err == nil {
		err = unix.Fchmod(int(to.Fd()), e.Mode&0o7777)
	}
	if err == nil && flush {
		err = to.Sync()
	}
	return errors.Join(err, to.Close())
}

// flush makes what was done in dir survive a power cut; whole takes in every
// file on its file system.
func flush(dir string, whole bool) error {
	f, err := openLent(dir, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer f.Close()
	if whole {
		return kernel.SyncAll(f)
	}
	return f.Sync()
}
