package stage

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/userenv"
)

// RolledBackNotice tells the user of a Summary with RolledBack set.
const RolledBackNotice = "an earlier apply or undo was cut short, and has been rolled back"

// open loads a stage for a command, and finishes what a crash left undone.
func open(env userenv.Env, dir string) (*Stage, error) {
	lock, err := fsutil.Lock(filepath.Join(dir, commandFile))
	if err != nil {
		return nil, err
	}
	s, err := load(env, dir)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	switch s.lock = lock; {
	case s.Running:
		err = s.scan()
	case !s.Sealed:
		err = s.seal()
	case s.Doing != nil:
		s.RolledBack, err = true, s.rollBack()
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// dirsOf lists a project's stages, the latest first.
func dirsOf(env userenv.Env, key string) (dirs []string) {
	parent := filepath.Join(fsutil.Resolve(stagesDir(env)), key)
	entries, _ := os.ReadDir(parent)
	for _, entry := range slices.Backward(entries) {
		dir := filepath.Join(parent, entry.Name())
		if _, err := os.Stat(filepath.Join(dir, manifestFile)); entry.IsDir() && !errors.Is(err, fs.ErrNotExist) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// Summary describes a stage.
type Summary struct {
	Name    string    `json:"name"`
	Project string    `json:"project"`
	Started time.Time `json:"started"`
	Running bool      `json:"running"`
	// Pending counts the changes that removing the stage would lose.
	Pending int `json:"pending"`
	// Undoable is set if it holds what `paddock undo` needs.
	Undoable bool `json:"undoable"`
	// RolledBack is as in Stage.
	RolledBack bool `json:"-"`
	// Recovered has the protected folders that a killed run was just found to have changed.
	Recovered []string `json:"-"`
	dir       string
}

// List returns the stages of a project, or of all if it is "", the latest first.
// It rolls back any apply or undo of theirs that was cut short.
func List(env userenv.Env, project string) ([]Summary, error) {
	keys := []string{fsutil.Key(project)}
	if project == "" {
		entries, _ := os.ReadDir(stagesDir(env))
		keys = nil
		for _, entry := range entries {
			keys = append(keys, entry.Name())
		}
	}
	var all []Summary
	for _, key := range keys {
		for _, dir := range dirsOf(env, key) {
			s, err := load(env, dir)
			unsealed := err == nil && !s.Sealed
			if err == nil && !s.Running && (unsealed || s.Doing != nil) {
				s, err = open(env, dir)
			} else if unsealed && s.Private != nil {
				err = s.scan()
			}
			// A private stage goes by itself when it is left with no changes.
			if errors.Is(err, fs.ErrNotExist) {
				continue
			}
			if err != nil {
				return nil, err
			}
			s.Close()
			m := Summary{s.Name, string(s.Project), s.Started, s.Running, s.Pending(), s.lastApply() > 0, s.RolledBack, nil, dir}
			if unsealed && s.Private != nil && !s.Running {
				m.Recovered = s.Folders()
			}
			if !unsealed || s.Private == nil || m.Pending > 0 {
				all = append(all, m)
			}
		}
	}
	slices.SortStableFunc(all, func(a, b Summary) int { return cmp.Compare(b.Started.UnixNano(), a.Started.UnixNano()) })
	return all, nil
}

// Open opens the stage for a command. The caller must Close it.
func (m Summary) Open(env userenv.Env) (*Stage, error) { return open(env, m.dir) }

// Remove deletes a stage, unless that would lose changes.
func (m Summary) Remove(env userenv.Env) error {
	s, err := m.Open(env)
	if err != nil {
		return err
	}
	defer s.Close()
	if s.Running || s.Pending() > 0 {
		return fault.New(fmt.Sprintf("%s has staged changes that are not applied", m.Name),
			fmt.Sprintf("run `paddock apply %s` or `paddock discard %[1]s`", fault.ShellWord(m.Name)))
	}
	if err := errors.Join(os.Remove(filepath.Join(m.dir, manifestFile)), fsutil.RemoveTree(m.dir)); err != nil {
		return err
	}
	_ = os.Remove(filepath.Dir(m.dir)) // if it was the project's last
	return nil
}

// Recover rolls back the project's applies and undos that were cut short, and
// reports whether there were any. Where there are none it reads no stage.
func Recover(env userenv.Env, project string) (bool, error) {
	if _, err := os.Lstat(busyMark(env, project)); err != nil {
		return false, nil //nolint:nilerr // no mark, so nothing was under way
	}
	stages, err := List(env, project)
	return slices.ContainsFunc(stages, func(m Summary) bool { return m.RolledBack }), err
}

// busyMark exists while a transaction in the project may be under way.
func busyMark(env userenv.Env, project string) string {
	return filepath.Join(stagesDir(env), fsutil.Key(project), "busy")
}
