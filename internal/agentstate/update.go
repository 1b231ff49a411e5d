package agentstate

import (
	"path"
	"path/filepath"
	"strings"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/profile"
	"paddock/internal/userenv"
)

// Upgrade is how to upgrade one installation of an agent.
type Upgrade struct {
	Command []string
	// Folders must be writable, and Hosts allowed, besides the agent's own.
	Folders, Hosts []string
}

// PlanUpgrade works out the upgrade of the agent whose program is at a path:
// through npm if that installed it, and otherwise by its own updater.
func PlanUpgrade(env userenv.Env, agent *profile.Profile, program string) (Upgrade, error) {
	how, resolved := agent.Details().Update, fsutil.Resolve(program)
	if prefix, rest, ok := strings.Cut(resolved, "/lib/node_modules/"); ok {
		parts := strings.Split(rest, "/")
		name := path.Join(parts[:min(len(parts), strings.Count(how.NPM, "/")+1)]...)
		if matched, _ := path.Match(how.NPM, name); matched {
			return Upgrade{
				Command: []string{"npm", "install", "--global", "--prefix", prefix, name + "@latest"},
				Folders: []string{filepath.Join(prefix, "lib", "node_modules"), filepath.Join(prefix, "bin")},
			}, nil
		}
	}
	if len(how.Args) == 0 {
		return Upgrade{}, fault.New(agent.Name+" has no updater of its own, and npm did not install "+env.Tilde(resolved),
			"upgrade it in the way that it was installed")
	}
	// An updater replaces its program, or the link to it, by rename.
	upgrade := Upgrade{
		Command: append([]string{program}, how.Args...),
		Folders: []string{fsutil.Resolve(filepath.Dir(program)), filepath.Dir(resolved)},
		Hosts:   how.Hosts,
	}
	for _, template := range how.Folders {
		if dir, _ := profile.Expand(env, template); fsutil.Within(resolved, fsutil.Resolve(dir)) {
			upgrade.Folders[1] = dir
		}
	}
	for _, dir := range upgrade.Folders {
		if fsutil.Within(env.Home, dir) {
			return Upgrade{}, fault.New("upgrading "+env.Tilde(program)+" would make all of home writable",
				"move it to a folder such as ~/.local/bin")
		}
	}
	return upgrade, nil
}
