package config

import (
	"path/filepath"
	"slices"
	"strings"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/keyfile"
	"paddock/internal/userenv"
)

// ForgetLogins removes a service's entries of "logins" from the user's policy for a
// project, or for all if that is empty. It returns the file and whether it had any.
func ForgetLogins(env userenv.Env, project, service string) (path string, had bool, err error) {
	path = Saved{Project: project}.file(env)
	if absent(path) {
		return path, false, nil
	}
	defer func() {
		if err != nil {
			err = fault.Wrap(err, "cannot edit "+env.Tilde(path), "remove "+service+` from "logins" there yourself`)
		}
	}()
	lock, err := fsutil.Lock(filepath.Join(env.StateDir(), "save.lock"))
	if err != nil {
		return path, false, err
	}
	defer func() { _ = lock.Close() }()
	text, err := keyfile.ReadFile(path)
	if err != nil {
		return path, false, err
	}
	tree, err := keyfile.JSON.Parse(text)
	all, _ := tree["logins"].([]any)
	kept := slices.DeleteFunc(slices.Clone(all), func(entry any) bool {
		name, _ := entry.(string)
		name, _, _ = strings.Cut(name, "@")
		return strings.TrimSuffix(name, "+all") == service
	})
	if err != nil || len(kept) == len(all) {
		return path, false, err
	}
	if text, err = keyfile.JSON.Edit(text, []keyfile.Change{{Key: keyfile.Key{"logins"}, Value: kept, Remove: len(kept) == 0}}); err != nil {
		return path, false, err
	}
	return path, true, fsutil.WriteAtomic(path, text, 0o600)
}
