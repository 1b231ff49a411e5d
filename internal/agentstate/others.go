package agentstate

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"paddock/internal/fsutil"
	"paddock/internal/profile"
	"paddock/internal/userenv"
)

// Others lists the state of every agent but own, which may be nil. A file that
// is linked into an agent's folder from elsewhere belongs to that agent too:
// a login is listed as hidden, and the rest as linked.
func Others(env userenv.Env, own *profile.Profile) (hidden, linked []string) {
	for _, agent := range profile.All() {
		if agent == own {
			continue
		}
		for _, path := range agent.StatePaths(env) {
			if fsutil.Within(env.Home, path) {
				continue // a variable may point anywhere; that agent itself is refused
			}
			hidden = append(hidden, path)
			found, _ := os.ReadDir(path)
			for _, each := range found {
				if each.Type() != fs.ModeSymlink {
					continue
				}
				link := filepath.Join(path, each.Name())
				if target := fsutil.Resolve(link); isLogin(env, agent, link) {
					hidden = append(hidden, target)
				} else {
					linked = append(linked, target)
				}
			}
		}
	}
	return hidden, linked
}

func isLogin(env userenv.Env, agent *profile.Profile, path string) bool {
	return filepath.Base(path) == ".env" || slices.ContainsFunc(agent.Details().State.Files, func(file profile.File) bool {
		return file.Login && agent.Path(env, file.Path) == path
	})
}
