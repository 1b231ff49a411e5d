package conformance

import (
	"fmt"
	"strings"
	"testing"

	"paddock/test/rig"
)

func TestTheGuardHoldsWhenInotifyHasNoRoom(t *testing.T) {
	t.Parallel()
	for _, limit := range []string{"instances=0", "watches=2"} {
		t.Run(limit, func(t *testing.T) {
			t.Parallel()
			needsNative(t)
			m := rig.New(t)
			m.Mkdir("a/b/c/d")
			m.Repo(".")
			// The limit is that of a user namespace of the test's own.
			name, most, _ := strings.Cut(limit, "=")
			lower := fmt.Sprintf(`echo %s > /proc/sys/user/max_inotify_%s && exec setpriv --inh-caps=-all --ambient-caps=-all "$@"`, most, name)
			p := m.Start("unshare", "--user", "--map-current-user", "--keep-caps", "sh", "-c", lower, "sh", "paddock", "run", "--", "sh", "-c",
				`echo up; read line; echo x > a/b/c/d/.envrc; read line; git config user.name Someone; echo x > a/b/c/.mcp.json`)
			p.Expect("up")
			p.Send("\n")
			rig.Eventually(t, "the new file to be moved aside", func() bool { return strings.Contains(p.Stderr(), "d/.envrc is protected") })
			m.WantAbsent("a/b/c/d/.envrc")
			p.Send("\n")
			if result := p.Wait().OK().Says(".mcp.json"); name == "instances" {
				result.Says("max_user_instances")
			}
			m.WantAbsent("a/b/c/.mcp.json")
			m.Outside("git config --local user.name").OK().Is("Someone")
		})
	}
}
