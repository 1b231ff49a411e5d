package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"paddock/internal/userenv"
)

// MisnamedLayers is Misnamed for the machine's, the user's and a project's policies.
func MisnamedLayers(env userenv.Env, project string) []string {
	return append(MisnamedOwn(env), Misnamed(env, project, ProjectName)...)
}

// MisnamedOwn leaves out the project, whose folder may be too large to list at each start.
func MisnamedOwn(env userenv.Env) []string {
	return append(Misnamed(env, filepath.Dir(SystemFile), filepath.Base(SystemFile)), Misnamed(env, env.ConfigDir())...)
}

// Misnamed returns a notice for each file in dir that seems meant as a policy, but
// is never read because of how its name ends. With names, only those policies count.
func Misnamed(env userenv.Env, dir string, names ...string) (notices []string) {
	entries, _ := os.ReadDir(dir) // with no folder there are none
	for _, entry := range entries {
		meant, path := meantName(entry.Name()), filepath.Join(dir, entry.Name())
		if meant == "" || len(names) > 0 && !slices.Contains(names, meant) {
			continue
		}
		// A link, or a disk that ignores case, gives a file both names.
		this, err := os.Stat(path)
		if read, _ := os.Stat(filepath.Join(dir, meant)); err == nil && !os.SameFile(this, read) {
			notices = append(notices, fmt.Sprintf("%s is passed over for how its name ends; comments are allowed, but a policy there must be called %s", env.Tilde(path), meant))
		}
	}
	return notices
}

// meantName returns the name that ends in ".json", for one that an editor ended otherwise, or "".
func meantName(name string) string {
	for _, ending := range []string{".json.txt", ".jsonc", ".json5", ".json"} {
		if stem := len(name) - len(ending); stem > 0 && strings.EqualFold(name[stem:], ending) && name[stem:] != ".json" {
			return name[:stem] + ".json"
		}
	}
	return ""
}
