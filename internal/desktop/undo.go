package desktop

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"paddock/internal/claudebox"
	"paddock/internal/fsutil"
	"paddock/internal/userenv"
)

// Undo takes back what Setup did. A file that has not changed since gets its
// exact bytes back; one that has keeps the user's changes.
func Undo(env userenv.Env) (Report, error) {
	return run(env, func(s *session) error {
		paths := slices.Collect(maps.Keys(s.record.Files))
		for _, sh := range shells {
			paths = append(paths, sh.files(env)...)
			if sh.spare != nil {
				paths = append(paths, sh.spare(env))
			}
		}
		slices.Sort(paths)
		for _, path := range slices.Compact(paths) {
			err := s.restore(path)
			if s.skipOn(err, path, "mend that and run `paddock setup --undo` again"); err == nil {
				delete(s.record.Files, path)
			}
		}
		for _, name := range shimNames(env) {
			path := filepath.Join(env.ShimDir(), name)
			if err := os.Remove(path); err != nil {
				return err
			}
			s.note(path, Removed, "shim")
		}
		dirs := s.record.Dirs
		if len(s.record.Files) == 0 {
			s.record.Dirs = nil
		}
		err := s.record.save(env)
		slices.Sort(dirs)
		for _, dir := range slices.Backward(dirs) {
			_ = os.Remove(dir) // one that has come to hold something stays
		}
		return err
	})
}

func (s *session) restore(path string) error {
	entry := s.record.Files[path]
	if entry == nil {
		entry = &edit{}
	}
	text, err := readIfAny(path)
	if err != nil || text == nil {
		return err
	}
	restored, err := entry.undo(text)
	if err != nil || bytes.Equal(restored, text) {
		return err
	}
	if err := writable(path); err != nil {
		return err
	}
	action := Restored
	if entry.Created && len(restored) == 0 {
		// Through a link, it is the target that was made.
		action, err = Removed, os.Remove(fsutil.Resolve(path))
	} else {
		err = fsutil.WriteAtomic(path, restored, 0o644)
	}
	if err == nil {
		s.note(path, action, "")
	}
	return err
}

func (e *edit) undo(text []byte) ([]byte, error) {
	if len(e.Settings) == 0 {
		before, after, found, err := cutBlock(string(text))
		if !found {
			return text, err
		}
		return []byte(e.without(before, after)), nil
	}
	var err error
	for _, step := range slices.Backward(e.Settings) {
		if text, err = step.undo(text); err != nil {
			return nil, err
		}
	}
	return text, nil
}

// undo takes back each value that the step set and that still stands.
func (step settingsStep) undo(text []byte) ([]byte, error) {
	if bytes.Equal(text, step.After) {
		return step.Before, nil
	}
	return claudebox.Unfill(text, step.Before, step.After)
}
