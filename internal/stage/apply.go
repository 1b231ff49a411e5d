package stage

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
)

// Result is what a command did.
type Result struct {
	Stage string `json:"stage"`
	Done  []Item `json:"done"`
	// Held are the protected changes that were not named, and stay in the stage.
	Held []Item `json:"held"`
}

// exitConflict is the exit code when the user's own changes are in the way.
const exitConflict = 1

func (s *Stage) ready() error {
	if s.Running {
		return fault.New(s.Name+" is still running, and may change more", "end it first: paddock stop "+fault.ShellWord(s.Name))
	}
	return nil
}

// Apply makes the pending changes at or below paths, or all of them.
func (s *Stage) Apply(paths []string) (Result, error) {
	paths = s.resolve(paths)
	chosen, err := s.choose(paths, (*Change).pending, "no pending change")
	if err = errors.Join(err, s.ready()); err == nil {
		err = s.judge()
	}
	if err != nil {
		return Result{}, err
	}
	var held []*Change
	chosen = slices.DeleteFunc(chosen, func(c *Change) bool {
		if c.why != "" && !named(c, paths) {
			held = append(held, c)
			return true
		}
		return false
	})
	chosen = s.complete(chosen, false, (*Change).pending)
	result := Result{Stage: s.Name, Done: s.items(chosen), Held: s.items(held)}
	return result, s.transactForUser(chosen, false)
}

// Undo takes back the last apply, or whatever has been applied at or below paths.
// Those changes are then pending again.
func (s *Stage) Undo(paths []string) (Result, error) {
	last := s.lastApply()
	if last == 0 {
		return Result{}, fault.New("nothing of "+s.Name+" has been applied", "`paddock diff` shows what is staged")
	}
	applied := func(c *Change) bool { return c.Applied > 0 }
	chosen, err := s.choose(s.resolve(paths), func(c *Change) bool { return c.Applied == last || len(paths) > 0 && applied(c) }, "no applied change")
	if err != nil {
		return Result{}, err
	}
	chosen = s.complete(chosen, true, applied)
	return Result{Stage: s.Name, Done: s.items(chosen), Held: []Item{}}, s.transactForUser(chosen, true)
}

// Discard drops the pending changes at or below paths, or all of them.
func (s *Stage) Discard(paths []string) (Result, error) {
	chosen, err := s.choose(s.resolve(paths), (*Change).pending, "no pending change")
	if err = errors.Join(err, s.ready()); err != nil {
		return Result{}, err
	}
	result := Result{Stage: s.Name, Done: s.items(chosen), Held: []Item{}}
	for _, c := range chosen {
		c.Discarded = true
	}
	if s.Pending() > 0 || s.lastApply() > 0 {
		return result, s.save()
	}
	// The manifest stays, so that the next command does not fall on an older stage.
	s.Changes = nil
	if err = s.save(); err != nil {
		return result, err
	}
	for _, layer := range s.Layers() {
		err = errors.Join(err, fsutil.RemoveTree(layer.Upper))
	}
	return result, errors.Join(err, fsutil.RemoveTree(s.backupDir()))
}

// check returns the moves that are still to make, and the paths where the user
// has made changes of their own.
func (s *Stage) check(chosen []*Change, undo bool) (moves []move, conflicts []string, err error) {
	byPath := make(map[string]move, len(chosen))
	for _, c := range chosen {
		byPath[string(c.Path)] = c.move(undo)
	}
	for _, c := range chosen {
		if !undo {
			if err := s.sums(c); err != nil {
				return nil, nil, err
			}
		}
		m := c.move(undo)
		there, err := holds(m.path, m.to)
		if err != nil {
			return nil, nil, err
		}
		if there {
			continue
		}
		clash, err := s.clash(m, undo, byPath)
		switch {
		case err != nil:
			return nil, nil, err
		case clash != "":
			conflicts = append(conflicts, clash)
		default:
			moves = append(moves, m)
		}
	}
	return moves, slices.Compact(conflicts), nil
}

// clash returns the path of the user's that is in a move's way, or "".
func (s *Stage) clash(m move, undo bool, byPath map[string]move) (string, error) {
	if same, err := holds(m.path, m.from); err != nil || !same || m.Overtaken && !undo {
		return m.path, err
	}
	dir := filepath.Dir(m.path)
	if _, planned := byPath[dir]; m.to.exists() && !planned {
		if parent, err := look(dir); err != nil || !parent.isDir() {
			return dir, err
		}
	}
	// Undo leaves a new folder standing for the sake of what the user has put in it.
	if !m.from.isDir() || m.to.isDir() || undo && !m.to.exists() {
		return "", nil
	}
	names, err := namesIn(m.path)
	for _, name := range names {
		if _, planned := byPath[m.path+"/"+name]; !planned {
			return m.path + "/" + name, nil
		}
	}
	return "", err
}

func (s *Stage) conflict(paths []string, undo bool) error {
	const most = 20
	cause := "nothing was applied: you have changed these too since " + s.Name + " started"
	remedy := "apply the other paths by name (`paddock apply -- PATH…`), or drop the sandbox's version with `paddock discard -- PATH`; `paddock diff -- PATH` shows it"
	if undo {
		cause = "nothing was undone: you have changed these since they were applied"
		remedy = "undo the other paths by name (`paddock undo -- PATH…`), or take your own change back first"
	}
	lines := []string{cause}
	for _, path := range paths[:min(most, len(paths))] {
		lines = append(lines, "  "+fault.Escape(s.shown(path)))
	}
	if len(paths) > most {
		lines = append(lines, fmt.Sprintf("  and %d more", len(paths)-most))
	}
	return &fault.Error{Cause: strings.Join(lines, "\n"), Remedy: remedy, Code: exitConflict}
}
