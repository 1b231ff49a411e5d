// Package config finds the layers of a policy on disk and merges them. It also
// keeps the record of which projects' files are trusted, and saves grants.
//
// A project's file may be hostile: every read is bounded in size and time.
package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/policy"
	"paddock/internal/profile"
	"paddock/internal/registry"
	"paddock/internal/userenv"
)

const (
	// SystemFile is the machine's policy.
	SystemFile = "/etc/paddock/policy.json"
	// ProjectName is the name of a project's policy, at its top.
	ProjectName = ".paddock.json"
	// NoProfile, given for a profile's name, means none whatever the command.
	NoProfile = "none"
)

// Extra is a layer that the caller made, such as Claude Code's sandbox settings.
type Extra struct {
	// Name is shown as the origin of its rules, with no line.
	Name  string
	Layer policy.Layer
	// Data is a policy as JSON.
	Data []byte
}

// Request says which layers to load.
type Request struct {
	Env     userenv.Env
	Project string
	// Profile is nil for a command that is no known agent.
	Profile *profile.Profile
	// Command is the command's first word. Without a profile, it names the user's file.
	Command string
	Files   []string
	Flags   []Flag
	Extra   []Extra
	// Standalone leaves out the built-in hosts and the user's and the project's
	// files. The machine's policy always counts.
	Standalone bool

	// system replaces SystemFile in tests. No variable does: it would lift that layer.
	system string
}

// Loaded is a merged policy with what went into it.
type Loaded struct {
	Policy *policy.Policy
	// Files are the files that were read, in order.
	Files   []File
	Skipped []policy.Skip
	// Registries is nil where the built-in layer is left out.
	Registries *registry.Settings
}

// File is one policy file in use.
type File struct {
	Path      string
	Layer     policy.Layer
	Untrusted bool
}

// Vars returns what this user's paths are expanded with.
func Vars(env userenv.Env) policy.Vars {
	return policy.Vars{Home: env.Home, Dir: env.Dir, Lookup: env.Lookup}
}

// BaseFile is the user's policy for every command.
func BaseFile(env userenv.Env) string { return filepath.Join(env.ConfigDir(), "base.json") }

// AgentFiles lists the user's policies for single agents and commands.
func AgentFiles(env userenv.Env) []string {
	var files []string
	entries, _ := os.ReadDir(env.ConfigDir()) // with no folder there are none
	for _, entry := range entries {
		path := filepath.Join(env.ConfigDir(), entry.Name())
		if filepath.Ext(path) == ".json" && !strings.HasSuffix(path, ".schema.json") && path != BaseFile(env) {
			files = append(files, path)
		}
	}
	return files
}

// SavedFile is the user's own policy for one project. It lies outside the
// project, so it needs no trust.
func SavedFile(env userenv.Env, project string) string {
	return filepath.Join(env.ConfigDir(), "projects", fmt.Sprintf("%.40s-%s.json", filepath.Base(project), fsutil.Key(project)))
}

// PickProfile returns the profile of that name, or else the command's, or nil.
func PickProfile(name, command string) (*profile.Profile, error) {
	switch name {
	case "":
		return profile.ForCommand(command), nil
	case NoProfile:
		return nil, nil
	}
	if found, ok := profile.Named(name); ok {
		return found, nil
	}
	return nil, fault.New(fmt.Sprintf("there is no profile %q", name),
		fmt.Sprintf("use one of %s, or %s; a file goes after --policy", strings.Join(profile.Names(), ", "), NoProfile))
}

// Load reads and merges every layer. A layer that cannot be read is an error.
func Load(request Request) (*Loaded, error) {
	l := newLoader(request.Env)
	steps := []func(Request) error{l.builtIn, l.machine, l.extras, l.user, l.given, l.project, l.nearby, l.flags}
	if request.Standalone {
		steps = []func(Request) error{l.machine, l.extras, l.given, l.flags}
	}
	for _, step := range steps {
		if err := step(request); err != nil {
			return nil, err
		}
	}
	return l.merge(), nil
}

// Check reads one file and those that it extends, and no other layer.
func Check(env userenv.Env, path string) (*Loaded, error) {
	l := newLoader(env)
	if err := l.given(Request{Files: []string{path}}); err != nil {
		return nil, err
	}
	return l.merge(), nil
}

func (l *loader) merge() *Loaded {
	loaded := &Loaded{Files: l.files, Registries: l.registries}
	loaded.Policy, loaded.Skipped = policy.Merge(l.documents...)
	for i, skip := range loaded.Skipped {
		if skip.Why == policy.SkipUntrusted && slices.Contains(l.elsewhere, skip.Origin.File) {
			loaded.Skipped[i].Why = skipElsewhere
		}
	}
	slices.SortStableFunc(loaded.Files, func(a, b File) int { return int(a.Layer - b.Layer) })
	return loaded
}

func (l *loader) builtIn(r Request) error {
	if err := l.data(Extra{"built-in", policy.LayerBuiltin, profile.Base()}); err != nil {
		return err
	}
	l.registries = registry.Read(r.Env, r.Project)
	l.hosts("your registry settings", policy.LayerBuiltin, l.registries.OpenHosts())
	if r.Profile == nil {
		return nil
	}
	l.hosts("your base URL for "+r.Profile.Name, policy.LayerProfile, profile.UserHosts(r.Env, r.Profile))
	return l.data(Extra{"profile " + r.Profile.Name, policy.LayerProfile, r.Profile.Policy()})
}

// hosts adds hosts found in other programs' settings. One that is no host is
// left out, and so refused when it is used; it must not stop every start.
func (l *loader) hosts(name string, layer policy.Layer, hosts []string) {
	doc := &policy.Document{Name: name, Layer: layer}
	for _, host := range hosts {
		if rule, err := policy.ParseHost(host, policy.Origin{Layer: layer, File: name}); err == nil {
			doc.Rules.Network.AllowedDomains = append(doc.Rules.Network.AllowedDomains, rule)
		}
	}
	l.documents = append(l.documents, doc)
}

func (l *loader) machine(r Request) error {
	if r.system != "" {
		return l.optional(r.system, policy.LayerSystem)
	}
	if r.Env.Inside() && isCovered(filepath.Dir(SystemFile)) {
		return nil // the sandbox that hides it enforces it
	}
	return l.optional(SystemFile, policy.LayerSystem)
}

func (l *loader) extras(r Request) error {
	for _, extra := range r.Extra {
		if err := l.data(extra); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) user(r Request) error {
	if err := l.optional(BaseFile(r.Env), policy.LayerUser); err != nil {
		return err
	}
	agent := filepath.Base(r.Command)
	if r.Profile != nil {
		agent = r.Profile.Name
	}
	if path := filepath.Join(r.Env.ConfigDir(), agent+".json"); (r.Profile != nil || r.Command != "") && path != BaseFile(r.Env) {
		if err := l.optional(path, policy.LayerAgent); err != nil {
			return err
		}
	}
	return l.optional(SavedFile(r.Env, r.Project), policy.LayerSaved)
}

func (l *loader) given(r Request) error {
	for _, path := range r.Files {
		if path == "" {
			return fault.New("the name of a policy file is empty", "name a file")
		}
		if rest, inHome := strings.CutPrefix(path, "~/"); inHome {
			path = filepath.Join(l.env.Home, rest) // a shell leaves --policy=~/x as it is
		} else if !filepath.IsAbs(path) {
			path = filepath.Join(l.env.Dir, path)
		}
		if err := l.file(path, policy.LayerFile, nil); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) project(r Request) error {
	path := filepath.Join(r.Project, ProjectName)
	// Naming the file after --policy is the user's own word for it.
	if absent(path) || l.seen[seenKey{policy.LayerFile, fsutil.Resolve(path)}] {
		return nil
	}
	project, err := ReadProject(r.Env, r.Project)
	if err != nil {
		return err
	}
	trusted, err := project.Trusted()
	if err != nil {
		return err
	}
	for _, doc := range project.loader.documents {
		doc.Untrusted = !trusted
		l.documents = append(l.documents, doc)
	}
	for _, file := range project.loader.files {
		file.Untrusted = !trusted
		l.files = append(l.files, file)
	}
	return nil
}
