package config

import (
	"cmp"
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
	err = change(env, path, func(tree keyfile.Tree) []keyfile.Change {
		all, _ := tree["logins"].([]any)
		kept := slices.DeleteFunc(slices.Clone(all), func(entry any) bool {
			name, _ := entry.(string)
			name, _, _ = strings.Cut(name, "@")
			return strings.TrimSuffix(name, "+all") == service
		})
		if had = len(kept) < len(all); !had {
			return nil
		}
		return []keyfile.Change{{Key: keyfile.Key{"logins"}, Value: kept, Remove: len(kept) == 0}}
	})
	if err != nil {
		err = fault.Wrap(err, "cannot edit "+env.Tilde(path), "remove "+service+` from "logins" there yourself`)
	}
	return path, had, err
}

// SaveSecret makes a variable of the user's a secret of an agent's, pinned to host as well.
func SaveSecret(env userenv.Env, agent, variable, host string) error {
	path := Saved{Agent: agent}.file(env)
	err := change(env, path, func(tree keyfile.Tree) []keyfile.Change {
		listed, _ := tree.Get("secrets", variable, "hosts")
		hosts, _ := listed.([]any)
		return []keyfile.Change{
			{Key: keyfile.Key{"secrets", variable, "from"}, Value: cmp.Or(tree.Text("secrets", variable, "from"), "env:"+variable)},
			{Key: keyfile.Key{"secrets", variable, "hosts"}, Value: append(hosts, host)},
		}
	})
	if err != nil {
		return fault.Wrap(err, "cannot edit "+env.Tilde(path), "add "+variable+` to "secrets" there yourself`)
	}
	return nil
}

// change edits keys of a policy file, which need not exist, and keeps all else.
func change(env userenv.Env, path string, decide func(keyfile.Tree) []keyfile.Change) error {
	lock, err := fsutil.Lock(filepath.Join(env.StateDir(), "save.lock"))
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	var text []byte
	if !absent(path) {
		if text, err = keyfile.ReadFile(path); err != nil {
			return err
		}
	}
	tree, err := keyfile.JSON.Parse(text)
	if err != nil {
		return err
	}
	changes := decide(tree)
	if len(changes) == 0 {
		return nil
	}
	if text, err = keyfile.JSON.Edit(text, changes); err != nil {
		return err
	}
	return fsutil.WriteAtomic(path, text, 0o600)
}
