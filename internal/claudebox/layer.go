package claudebox

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"paddock/internal/fsutil"
	"paddock/internal/keyfile"
	"paddock/internal/policy"
	"paddock/internal/userenv"
)

// Layer returns, as a policy, the sites and folders that the user added to the
// "sandbox" section of their settings, or nil if there are none. What Fill put
// there is left out, since those are paddock's own defaults.
//
// An entry that would allow something but cannot be read is skipped, with a
// notice. One that denies stays in, so that the policy is refused.
func Layer(env userenv.Env, settings keyfile.Tree) (text []byte, notices []string) {
	if _, ok := settings.Get("sandbox"); !ok {
		return nil, nil
	}
	layer := map[string]map[string][]any{}
	for _, list := range []struct {
		section, name string
		denies        bool
		defaults      []any
	}{
		{"network", "allowedDomains", false, defaultHosts()},
		{"network", "deniedDomains", true, nil},
		{"filesystem", "allowRead", false, nil},
		{"filesystem", "allowWrite", false, nil},
		{"filesystem", "denyRead", true, defaultHidden()},
		{"filesystem", "denyWrite", true, nil},
	} {
		for _, entry := range entries(settings, list.section, list.name) {
			written, isText := entry.(string)
			if isText && slices.Contains(list.defaults, entry) {
				continue
			}
			var err error
			switch {
			case !isText:
				err = fmt.Errorf("%v is not a string", entry)
			case list.section == "network":
				_, err = policy.ParseHost(written, policy.Origin{})
			default:
				var rule policy.PathRule
				entry, rule, err = translatePath(env, written)
				if err == nil && list.denies && claudesOwn(env, rule) {
					continue
				}
			}
			if err != nil && !list.denies {
				notices = append(notices, fmt.Sprintf("skipped an entry of sandbox.%s.%s: %v", list.section, list.name, err))
				continue
			}
			if layer[list.section] == nil {
				layer[list.section] = map[string][]any{}
			}
			layer[list.section][list.name] = append(layer[list.section][list.name], entry)
		}
	}
	if len(layer) > 0 {
		text, _ = json.Marshal(layer) // it came from JSON
	}
	return text, notices
}

func entries(settings keyfile.Tree, section, name string) []any {
	value, _ := settings.Get("sandbox", section, name)
	if list, ok := value.([]any); ok || value == nil {
		return list
	}
	return []any{value}
}

// translatePath reads a path as Claude does in the user's settings: "//" is the
// root, "$" is plain, and a relative path starts beside the settings.
func translatePath(env userenv.Env, written string) (string, policy.PathRule, error) {
	text := strings.ReplaceAll(written, "$", `\$`)
	switch {
	case text == "" || text == "~" || strings.HasPrefix(text, "~/"):
	case strings.HasPrefix(text, "/"):
		text = filepath.Clean(text)
	default:
		text = filepath.Join(policy.QuotePath(filepath.Dir(SettingsPath(env))), text)
	}
	rule, err := policy.ParsePath(text, policy.Vars{Home: env.Home, Dir: env.Dir}, policy.Origin{})
	return text, rule, err
}

// claudesOwn reports whether a rule names Claude's own state. Such a denial is
// meant for its shell commands; under paddock it would hit Claude itself.
func claudesOwn(env userenv.Env, rule policy.PathRule) bool {
	return fsutil.Within(rule.Base(), filepath.Dir(SettingsPath(env))) || rule.Path == filepath.Join(env.Home, ".claude.json")
}
