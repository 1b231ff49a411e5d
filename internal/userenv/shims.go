package userenv

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// ShimDir holds the scripts that start an agent sandboxed under its own name.
func (e Env) ShimDir() string { return filepath.Join(e.DataDir(), "bin") }

// WithoutShims returns e with ShimDir, however it is spelt, taken off PATH, so
// that an agent's name leads to the agent.
func (e Env) WithoutShims() Env {
	shims, err := os.Stat(e.ShimDir())
	path, ok := e.Lookup("PATH")
	if err != nil || !ok {
		return e
	}
	dirs := slices.DeleteFunc(filepath.SplitList(path), func(dir string) bool {
		info, err := os.Stat(dir)
		return err == nil && os.SameFile(info, shims)
	})
	e.Vars = slices.DeleteFunc(slices.Clone(e.Vars), func(v string) bool { return strings.HasPrefix(v, "PATH=") })
	e.Vars = append(e.Vars, "PATH="+strings.Join(dirs, string(filepath.ListSeparator)))
	return e
}
