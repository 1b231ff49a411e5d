// Package userenv describes who runs paddock and where paddock keeps its files.
// It is read once, so that all else can be tested with a made-up user.
package userenv

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
)

// InsideVar holds the sandbox's name for every command inside one. It informs
// and never guards: anything inside can unset it.
const InsideVar = "PADDOCK_SANDBOX"

// Env is the user's side of a run.
type Env struct {
	// Home and Dir, the start folder, are absolute and free of links.
	Home, Dir string
	UID, GID  int
	// Vars is the environment, as NAME=VALUE.
	Vars []string
}

// Current reads the Env of this process.
func Current() (Env, error) {
	env := Env{UID: os.Getuid(), GID: os.Getgid(), Vars: os.Environ()}
	home := env.Get("HOME")
	if !filepath.IsAbs(home) {
		return env, fault.New("HOME is not set to an absolute path", "set HOME to your home folder")
	}
	env.Home = fsutil.Resolve(home)
	dir, err := os.Getwd()
	if err != nil {
		return env, fault.Wrap(err, "cannot tell the current folder", "change into a folder that exists")
	}
	env.Dir = fsutil.Resolve(dir)
	return env, nil
}

// Lookup returns a variable and whether it is set.
func (e Env) Lookup(name string) (string, bool) {
	for _, v := range e.Vars {
		if len(v) > len(name) && v[len(name)] == '=' && strings.HasPrefix(v, name) {
			return v[len(name)+1:], true
		}
	}
	return "", false
}

// Get returns a variable, or "".
func (e Env) Get(name string) string {
	value, _ := e.Lookup(name)
	return value
}

// Inside reports whether this process seems to run in a sandbox.
func (e Env) Inside() bool { return e.Get(InsideVar) != "" }

// XDG returns the base folder that variable names, or fallback under home.
func (e Env) XDG(variable, fallback string) string {
	if dir := e.Get(variable); filepath.IsAbs(dir) {
		return filepath.Clean(dir)
	}
	return filepath.Join(e.Home, fallback)
}

// ConfigDir holds the user's policies.
func (e Env) ConfigDir() string { return e.own("XDG_CONFIG_HOME", ".config") }

// DataDir holds shims and the secret store.
func (e Env) DataDir() string { return e.own("XDG_DATA_HOME", ".local/share") }

// StateDir holds logs, trust, staged changes and files moved aside.
func (e Env) StateDir() string { return e.own("XDG_STATE_HOME", ".local/state") }

// CacheDir holds the package caches of each project's sandboxes.
func (e Env) CacheDir() string { return e.own("XDG_CACHE_HOME", ".cache") }

// RunDir holds what lives only as long as a sandbox. It lies in StateDir, not
// in XDG_RUNTIME_DIR, so that a login shell, cron and a service all agree on it.
func (e Env) RunDir() string { return filepath.Join(e.StateDir(), "run") }

// OwnDirs lists the folders that no sandbox may see.
func (e Env) OwnDirs() []string {
	return []string{e.ConfigDir(), e.DataDir(), e.StateDir(), e.CacheDir()}
}

func (e Env) own(variable, fallback string) string {
	return filepath.Join(e.XDG(variable, fallback), "paddock")
}

// Tilde shortens a path under home for a message.
func (e Env) Tilde(path string) string {
	if e.Home != "/" && fsutil.Within(path, e.Home) {
		return fmt.Sprint("~", path[len(e.Home):])
	}
	return path
}
