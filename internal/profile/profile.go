// Package profile holds what paddock knows about agents, providers and the
// built-in hosts, as embedded data. A new agent is one file in data/agents.
//
// Every command needs each agent's identity, so that comes first in a file and
// is all that is parsed until the agent itself runs.
package profile

import (
	"bytes"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

//go:embed data
var data embed.FS

// Profile is one agent.
type Profile struct {
	Name string `json:"-"`
	// Commands are the names that users type, the usual one first.
	Commands []string `json:"commands"`
	// Aliases are other names that its program has, which get no shim.
	Aliases []string `json:"aliases"`
	// Places names the folders and files that hold its state; see Expand.
	Places map[string]string `json:"places"`
	// Project lists its configuration in a project; a folder ends in "/".
	Project []string `json:"project"`

	details func() *Details
}

// Base returns the built-in policy, as JSON.
func Base() []byte { return read("data/base.json") }

// All returns every agent, in order of name.
func All() []*Profile { return slices.Clone(all()) }

var all = sync.OnceValue(func() []*Profile {
	entries, err := data.ReadDir("data/agents")
	must(err)
	profiles := make([]*Profile, len(entries))
	for i, entry := range entries {
		profiles[i], err = parse(strings.TrimSuffix(entry.Name(), ".json"), read("data/agents/"+entry.Name()))
		must(err)
	}
	return profiles
})

func parse(name string, text []byte) (*Profile, error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	_, err := decoder.Token()
	if key, keyErr := decoder.Token(); key != "identity" {
		return nil, errors.Join(fmt.Errorf("profile %s must begin with its identity", name), err, keyErr)
	}
	p := &Profile{Name: name, details: sync.OnceValue(func() *Details { return parseDetails(text) })}
	return p, decoder.Decode(p)
}

// Named returns the agent with this name, or with a command of this name.
func Named(name string) (*Profile, bool) {
	for _, p := range all() {
		if p.Name == name || slices.Contains(p.Commands, name) || slices.Contains(p.Aliases, name) {
			return p, true
		}
	}
	return nil, false
}

// ForCommand returns the agent that a command's first word starts, or nil.
func ForCommand(argv0 string) *Profile {
	p, _ := Named(filepath.Base(argv0))
	return p
}

// Names lists the agents' names.
func Names() []string {
	var names []string
	for _, p := range all() {
		names = append(names, p.Name)
	}
	return names
}

// ProjectFiles lists every agent's configuration in a project, relative to the
// folder where the agent starts. A folder ends in "/".
func ProjectFiles() []string {
	var files []string
	for _, p := range all() {
		files = append(files, p.Project...)
	}
	return sortedSet(files)
}

// Policy returns the agent's layer as JSON: its own hosts and the providers',
// and its variables.
func (p *Profile) Policy() []byte {
	details := p.Details()
	hosts, pass := slices.Clone(details.Hosts), slices.Clone(details.Env.Pass)
	for _, provider := range p.Providers() {
		hosts = append(hosts, provider.Hosts...)
		pass = append(pass, provider.BaseURLVars...)
	}
	text, err := json.Marshal(map[string]any{
		"network": map[string]any{"allowedDomains": sortedSet(hosts)},
		"env":     Env{Pass: sortedSet(pass), Set: details.Env.Set},
	})
	must(err)
	return text
}

func sortedSet(items []string) []string {
	slices.Sort(items)
	return slices.Compact(items)
}

func read(name string) []byte {
	text, err := data.ReadFile(name)
	must(err)
	return text
}

// must is for the embedded data, all of which a test parses.
func must(err error) {
	if err != nil {
		panic("built-in profile: " + err.Error())
	}
}
