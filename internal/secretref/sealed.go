package secretref

import (
	"path/filepath"
	"slices"
	"strings"
)

// sealed returns vars without those that name a path which a sandbox can write,
// whether or not it exists. A program may load what BASH_ENV, LD_LIBRARY_PATH or
// GIT_CONFIG_GLOBAL names, and direnv often points such variables into the project.
func (r *Resolver) sealed(vars []string) []string {
	return slices.DeleteFunc(slices.Clone(vars), func(variable string) bool {
		name, value, _ := strings.Cut(variable, "=")
		if name == "HOME" {
			return false // the guard protects what programs read there
		}
		// Each wider split keeps a path with spaces whole.
		return slices.ContainsFunc([]string{":", `"'`, " \t\n:;|&<>()`'\"=!"}, func(breaks string) bool {
			return slices.ContainsFunc(strings.FieldsFunc(value, func(c rune) bool { return strings.ContainsRune(breaks, c) }), r.namesChangeable)
		})
	})
}

// namesChangeable starts a relative path at home, where Command runs programs.
func (r *Resolver) namesChangeable(word string) bool {
	if !strings.Contains(word, "/") {
		return false
	}
	if word = strings.TrimPrefix(strings.TrimPrefix(word, "~/"), "$HOME/"); !filepath.IsAbs(word) {
		word = filepath.Join(r.Env.Home, word)
	}
	return r.changeable(filepath.Clean(word))
}
