// Package claudebox translates between paddock and the "sandbox" section of
// Claude Code's settings, which confines its shell commands when an editor
// starts it without paddock. It does no I/O.
package claudebox

import (
	"reflect"
	"slices"
	"strings"

	"paddock/internal/keyfile"
	"paddock/internal/profile"
	"paddock/internal/userenv"
)

// Options chooses among the modes of Claude's sandbox.
type Options struct {
	// AutoAllow runs sandboxed commands without a permission prompt.
	AutoAllow bool
	// Strict never lets a command run outside the sandbox: not on a retry, and
	// not where the sandbox cannot start.
	Strict bool
}

// SettingsPath returns where the user's settings are.
func SettingsPath(env userenv.Env) string {
	claude, _ := profile.Named("claude")
	return claude.Path(env, "home/settings.json")
}

// Fill returns settings with paddock's defaults in the "sandbox" section. A key
// that is there keeps its value, and a list gains nothing. Order, layout and
// unknown keys stay. Empty text stands for a missing file.
func Fill(settings []byte, options Options) ([]byte, error) {
	tree, err := keyfile.JSON.Parse(settings)
	if err != nil {
		return nil, err
	}
	missing := slices.DeleteFunc(defaults(options), func(change keyfile.Change) bool { return taken(tree, change.Key) })
	return keyfile.JSON.Edit(settings, missing)
}

// Unfill takes out of settings what Fill added in turning before into after,
// but for the values that were changed since.
func Unfill(settings, before, after []byte) ([]byte, error) {
	var trees [3]keyfile.Tree
	for i, text := range [][]byte{settings, before, after} {
		var err error
		if trees[i], err = keyfile.JSON.Parse(text); err != nil {
			return nil, err
		}
	}
	var removals []keyfile.Change
	for _, added := range keyfile.Diff(trees[1], trees[2]) {
		if now, _ := trees[0].Get(added.Key...); reflect.DeepEqual(now, added.Value) {
			removals = append(removals, keyfile.Change{Key: added.Key, Remove: true})
		}
	}
	return keyfile.JSON.Edit(settings, removals)
}

// taken reports whether the user gave key a value, or gave one to a key above it.
func taken(tree keyfile.Tree, key keyfile.Key) bool {
	for i := range key {
		value, set := tree.Get(key[:i+1]...)
		if _, isTable := value.(map[string]any); !isTable {
			return set
		}
	}
	return true
}

func defaults(options Options) []keyfile.Change {
	var changes []keyfile.Change
	set := func(key string, value any) {
		changes = append(changes, keyfile.Change{Key: strings.Split("sandbox."+key, "."), Value: value})
	}
	set("enabled", true)
	// Claude's own default is true, which would end prompts that nobody chose to end.
	set("autoAllowBashIfSandboxed", options.AutoAllow)
	if options.Strict {
		set("allowUnsandboxedCommands", false)
		set("failIfUnavailable", true)
	}
	set("network.allowedDomains", defaultHosts())
	set("filesystem.denyRead", defaultHidden())
	return changes
}

func defaultHosts() []any {
	base, _ := keyfile.JSON.Parse(profile.Base())
	hosts, _ := base.Get("network", "allowedDomains")
	list, _ := hosts.([]any)
	return list
}

// defaultHidden lists the credentials in home. Claude's sandbox shows all that
// is not denied, so what paddock leaves out by default must be named.
func defaultHidden() (paths []any) {
	for _, path := range credentials {
		paths = append(paths, "~/"+path)
	}
	for _, agent := range profile.All() {
		if agent.Name == "claude" {
			// Its shell commands start from a snapshot in its own folder.
			paths = append(paths, "~/.claude/.credentials.json")
			continue
		}
		for _, path := range agent.StatePaths(userenv.Env{Home: "~"}) {
			paths = append(paths, path)
		}
	}
	return paths
}

var credentials = []string{
	".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker/config.json", ".config/gcloud", ".config/gh", ".netrc",
	".git-credentials", ".npmrc", ".pypirc", ".cargo/credentials.toml", ".gem/credentials", ".password-store",
	".vault-token", ".local/share/keyrings", ".mozilla", ".config/google-chrome", ".config/chromium",
	".config/paddock", ".local/share/paddock/secrets", ".local/state/paddock",
}
