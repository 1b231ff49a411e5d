package limits

import (
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Controllers are those that limits can use.
var Controllers = [...]string{"cpu", "memory", "pids"}

// Delegated lists the Controllers that a sandbox started here would get.
func Delegated() []string { return delegated(ownCgroup()) }

// delegated looks where joinCgroup would, and changes nothing.
func delegated(home string) []string {
	for _, parent := range []string{home, filepath.Dir(home)} {
		if home == "" || (parent != home && limited(home)) {
			break
		}
		offered := slices.DeleteFunc(strings.Fields(readSetting(parent, "cgroup.subtree_control")), func(name string) bool {
			return !slices.Contains(Controllers[:], name)
		})
		if len(offered) > 0 && unix.Access(parent, unix.W_OK) == nil {
			return offered
		}
	}
	return nil
}
