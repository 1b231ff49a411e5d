package convert

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"paddock/internal/fault"
	"paddock/internal/policy"
)

// Draft is a policy file in the making. It always drops the built-in hosts.
type Draft struct {
	Filesystem struct {
		AllowRead      []string `json:"allowRead,omitempty"`
		DenyRead       []string `json:"denyRead,omitempty"`
		AllowWrite     []string `json:"allowWrite,omitempty"`
		DenyWrite      []string `json:"denyWrite,omitempty"`
		AllowDevices   []string `json:"allowDevices,omitempty"`
		AllowGitConfig bool     `json:"allowGitConfig,omitempty"`
		ReadOnlyStart  bool     `json:"readOnlyStart,omitempty"`
	} `json:"filesystem,omitzero"`
	Network struct {
		Defaults         bool     `json:"defaults"`
		AllowedDomains   []string `json:"allowedDomains,omitempty"`
		DeniedDomains    []string `json:"deniedDomains,omitempty"`
		Rules            []Rule   `json:"rules,omitempty"`
		BodyIsWrite      bool     `json:"bodyIsWrite,omitempty"`
		DenyOwnAddresses bool     `json:"denyOwnAddresses,omitempty"`
		AllowUnixSockets []string `json:"allowUnixSockets,omitempty"`
	} `json:"network"`
	Env struct {
		Set map[string]string `json:"set,omitempty"`
	} `json:"env,omitzero"`
	Secrets map[string]Secret `json:"secrets,omitempty"`
	Process struct {
		DenyExec    []string `json:"denyExec,omitempty"`
		AllowNested bool     `json:"allowNested,omitempty"`
	} `json:"process,omitzero"`
}

// Rule is an entry of "network.rules". An empty Allow differs from a nil one.
type Rule struct {
	Host              string   `json:"host"`
	Allow             []string `json:"allow,omitzero"`
	Deny              []string `json:"deny,omitempty"`
	AllowEncodedSlash *bool    `json:"allowEncodedSlash,omitempty"`
}

// Secret is an entry of "secrets".
type Secret struct {
	From  string   `json:"from"`
	Hosts []string `json:"hosts"`
}

// JSON returns the policy file.
func (d *Draft) JSON() []byte {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(d) // strings, lists and maps always encode
	return b.Bytes()
}

// check makes sure that nothing is handed out that paddock would refuse to read.
func (d *Draft) check(name string) error {
	if _, err := policy.Parse("the result", d.JSON(), policy.LayerFile, policy.Vars{Home: "/", Dir: "/"}); err != nil {
		return fault.Wrap(err, "cannot convert "+name, "")
	}
	return nil
}

// rule returns the entry for host, making it if need be.
func (d *Draft) rule(host string) *Rule {
	i := slices.IndexFunc(d.Network.Rules, func(rule Rule) bool { return rule.Host == host })
	if i < 0 {
		i, d.Network.Rules = len(d.Network.Rules), append(d.Network.Rules, Rule{Host: host})
	}
	return &d.Network.Rules[i]
}

// add appends the entries that list does not have.
func add(list *[]string, entries ...string) {
	for _, entry := range entries {
		if !slices.Contains(*list, entry) {
			*list = append(*list, entry)
		}
	}
}

// requests returns an entry for each method at each path.
func requests(methods []string, paths ...string) []string {
	var entries []string
	for _, path := range paths {
		for _, method := range methods {
			entries = append(entries, method+" "+path)
		}
	}
	return entries
}

// sayable reports whether a request rule can hold path and mean the same by it.
func sayable(path string) bool {
	_, err := policy.CleanRequestPattern("* " + path)
	return err == nil && !strings.Contains(path, "[")
}

// allUnder returns a pattern that covers whatever starts as glob does, up to
// its first special character. A denial that cannot be said is widened to it.
func allUnder(glob string) string {
	if i := strings.IndexAny(glob, `*?[{}#\`); i >= 0 {
		glob = glob[:i]
	}
	if pattern := glob + "*/**"; glob != "/" && sayable(pattern) {
		return pattern
	}
	return "/**"
}
