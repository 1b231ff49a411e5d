package profile

import (
	"path/filepath"
	"strings"

	"paddock/internal/userenv"
)

// Expand returns the path that a template such as "~/.x" or
// "${VARIABLE:-~/.config}/x" stands for, and the variable if that moved it.
// A variable counts only if it holds an absolute path or starts with "~/": a
// relative one would let the start folder, which is hostile, supply settings.
func Expand(env userenv.Env, template string) (path, variable string) {
	if inner, ok := strings.CutPrefix(template, "${"); ok {
		inner, rest, _ := strings.Cut(inner, "}")
		name, base, _ := strings.Cut(inner, ":-")
		if value := env.Get(name); filepath.IsAbs(value) || strings.HasPrefix(value, "~/") {
			base, variable = value, name
		}
		template = base + rest
	}
	if rest, ok := strings.CutPrefix(template, "~"); ok {
		template = env.Home + rest
	}
	return filepath.Clean(template), variable
}

// Path returns where a path of the profile, such as "home/auth.json", is.
func (p *Profile) Path(env userenv.Env, path string) string {
	place, rest, _ := strings.Cut(path, "/")
	root, _ := Expand(env, p.Places[place])
	return filepath.Join(root, rest)
}

// StatePaths lists the agent's places: where they are, and where they would be
// had no variable moved them, since an older login may still lie there.
func (p *Profile) StatePaths(env userenv.Env) []string {
	var paths []string
	for _, template := range p.Places {
		path, variable := Expand(env, template)
		paths = append(paths, path)
		if variable != "" {
			usual, _ := Expand(userenv.Env{Home: env.Home}, template)
			paths = append(paths, usual)
		}
	}
	return sortedSet(paths)
}
