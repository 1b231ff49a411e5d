package hermes

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/userenv"
)

// UnitPath returns where the user's unit is.
func UnitPath(env userenv.Env) string {
	return filepath.Join(env.XDG("XDG_CONFIG_HOME", ".config"), "systemd", "user", Unit)
}

// DropInPath returns where paddock's drop-in goes.
func DropInPath(env userenv.Env) string { return filepath.Join(UnitPath(env)+".d", "paddock.conf") }

// DefaultDir is the gateway's start folder unless the user names one.
func DefaultDir(env userenv.Env) string {
	return filepath.Join(env.XDG("XDG_DATA_HOME", ".local/share"), "hermes-gateway")
}

// ServiceEnv lists the variables by which the service finds the same programs,
// policies and settings as the shell that installs it.
func ServiceEnv(env userenv.Env) (vars []string) {
	for _, name := range []string{
		"PATH", "HERMES_HOME", "MATRIX_HOMESERVER", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME",
	} {
		if value := env.Get(name); value != "" {
			vars = append(vars, name+"="+value)
		}
	}
	return vars
}

// Install writes the drop-in, and a unit if Hermes has none. It returns the
// files that it changed.
func Install(env userenv.Env, service Service) (changed []string, err error) {
	dropIn, err := service.dropIn()
	if err != nil {
		return nil, err
	}
	path := DropInPath(env)
	old, err := os.ReadFile(path)
	if err == nil && !strings.HasPrefix(string(old), marker) {
		return nil, fault.New(env.Tilde(path)+" was not written by paddock", "move it away, and run this again")
	}
	if err := os.MkdirAll(service.Dir, 0o700); err != nil {
		return nil, fault.Wrap(err, "cannot make the gateway's folder", "name another with --dir")
	}
	write := func(path, text string) error {
		if err := fsutil.WriteAtomic(path, []byte(text), 0o644); err != nil {
			return fault.Wrap(err, "cannot write "+env.Tilde(path), "make its folder writable")
		}
		changed = append(changed, path)
		return nil
	}
	if string(old) != dropIn {
		if err := write(path, dropIn); err != nil {
			return nil, err
		}
	}
	if _, err = os.Lstat(UnitPath(env)); errors.Is(err, fs.ErrNotExist) {
		err = write(UnitPath(env), unit())
	}
	return changed, err
}

// Ours reports whether paddock wrote the file at path.
func Ours(path string) bool {
	text, _ := os.ReadFile(path)
	return strings.HasPrefix(string(text), marker)
}

// Uninstall removes what Install wrote, and returns those files. Hermes' own
// unit stays, and so does the gateway's folder.
func Uninstall(env userenv.Env) (removed []string, err error) {
	for _, path := range []string{UnitPath(env), DropInPath(env)} {
		if !Ours(path) {
			continue
		}
		if err := os.Remove(path); err != nil {
			return removed, fault.Wrap(err, "cannot remove "+env.Tilde(path), "make its folder writable")
		}
		removed = append(removed, path)
	}
	_ = os.Remove(filepath.Dir(DropInPath(env))) // it stays if the user has drop-ins there
	return removed, nil
}
