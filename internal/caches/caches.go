// Package caches gives a project's sandboxes package caches of their own, and
// the user's choice of registry without its credentials.
//
// The host's caches are never shared: what a sandbox put there would be run by
// the host later. All caches lie in one mount, so rename and link work between them.
package caches

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"paddock/internal/fsutil"
	"paddock/internal/plan"
	"paddock/internal/probe"
	"paddock/internal/userenv"
)

// Inside is where a sandbox finds its caches.
const Inside = plan.RunDir + "/cache"

// places maps each tool's variable to its folder.
var places = map[string]string{
	"npm_config_cache":      "npm",
	"pnpm_config_store_dir": "pnpm",
	"YARN_CACHE_FOLDER":     "yarn",
	"YARN_GLOBAL_FOLDER":    "yarn-berry",
	"BUN_INSTALL_CACHE_DIR": "bun",
	"COREPACK_HOME":         "corepack",
	"DENO_DIR":              "deno",
	"PIP_CACHE_DIR":         "pip",
	"UV_CACHE_DIR":          "uv",
	"POETRY_CACHE_DIR":      "poetry",
	"GOCACHE":               "go-build",
	"GOMODCACHE":            "go-mod",
	"CARGO_HOME":            "cargo",
	"GEM_HOME":              "gem",
	"GEM_SPEC_CACHE":        "gem-specs",
	"BUNDLE_USER_CACHE":     "bundler",
	"GRADLE_USER_HOME":      "gradle",
}

// Dir returns the host's folder for a project's caches. Its name holds the
// version of the layout; what is in it is the tools' own, and hostile.
func Dir(user userenv.Env, project string) string {
	return filepath.Join(user.CacheDir(), "packages-v1", fsutil.Key(project))
}

// Add puts the caches of a project in extras, making their folder if need be.
// If that fails they are scratch space, and the error says why.
func Add(extras *plan.Extras, host *probe.Host, user userenv.Env, project string) error {
	for variable, name := range places {
		extras.Env[variable] = path.Join(Inside, name)
	}
	extras.Env["MAVEN_OPTS"] = "-Dmaven.repo.local=" + Inside + "/maven"
	// The cache and the project are two mounts, so uv could only warn that it cannot link.
	extras.Env["UV_LINK_MODE"] = "copy"
	if gems := user.Get("GEM_HOME"); gems != "" {
		extras.Env["GEM_PATH"] = gems + ":" + user.Get("GEM_PATH")
	}
	// Go keeps checksums in GOPATH, which can be written to only in home.
	if first, _, _ := strings.Cut(user.Get("GOPATH"), ":"); first != "" && !fsutil.Within(first, user.Home) {
		extras.Env["GOPATH"] = Inside + "/go"
	}
	// What `cargo install` and `gem install` add comes last on PATH.
	for _, tool := range []string{"cargo", "gem"} {
		if slices.ContainsFunc(probe.PathDirs(user), func(dir string) bool { return host.Is(dir+"/"+tool, plan.Regular) }) {
			extras.Env["PATH"] = cmp.Or(extras.Env["PATH"], user.Get("PATH")) + ":" + path.Join(Inside, tool, "bin")
		}
	}
	addRegistries(extras, host, user)

	dir := Dir(user, project)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	extras.Steps = append(extras.Steps, plan.Step{Op: plan.Bind, Source: host.Node(filepath.Dir(dir)).Path + "/" + filepath.Base(dir), Target: Inside,
		Why: "this project's package caches"})
	return nil
}

// goSettings are the keys of `go env -w` that choose where modules come from.
var goSettings = []string{"GOPROXY", "GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOSUMDB", "GOFLAGS", "GOTOOLCHAIN"}

func addRegistries(extras *plan.Extras, host *probe.Host, user userenv.Env) {
	config := user.XDG("XDG_CONFIG_HOME", ".config")
	inherit := func(variable, value string) {
		if _, set := user.Lookup(variable); !set {
			extras.Env[variable] = value
		}
	}
	for key, value := range settings(host, user.Get("GOENV"), path.Join(config, "go/env")) {
		if slices.Contains(goSettings, key) {
			inherit(key, value)
		}
	}
	for key, value := range settings(host, user.Get("PIP_CONFIG_FILE"), path.Join(config, "pip/pip.conf"), path.Join(user.Home, ".pip/pip.conf")) {
		if key == "index-url" {
			inherit("PIP_INDEX_URL", value)
		}
	}
	// As a file, not a variable, so that a project's own .npmrc still wins.
	var npmrc strings.Builder
	for key, value := range settings(host, user.Get("NPM_CONFIG_USERCONFIG"), path.Join(user.Home, ".npmrc")) {
		if key == "registry" || key == "ignore-scripts" || key == "save-exact" || (strings.HasPrefix(key, "@") && strings.HasSuffix(key, ":registry")) {
			npmrc.WriteString(key + "=" + value + "\n")
		}
	}
	if npmrc.Len() > 0 {
		const target = plan.RunDir + "/npmrc"
		extras.Steps = append(extras.Steps, plan.Step{Op: plan.File, Target: target, Data: []byte(npmrc.String())})
		extras.Env["NPM_CONFIG_USERCONFIG"] = target
	}
}

// settings yields the KEY=VALUE lines of the first of files that exists, but
// none whose value holds a password.
func settings(host *probe.Host, files ...string) func(yield func(key, value string) bool) {
	return func(yield func(key, value string) bool) {
		at := slices.IndexFunc(files, func(file string) bool { return path.IsAbs(file) && host.Is(file, plan.Regular) })
		if at < 0 {
			return
		}
		for line := range strings.Lines(string(host.Read(files[at], 1<<20))) {
			key, value, ok := strings.Cut(line, "=")
			if value = strings.TrimSpace(value); ok && !plan.HasPassword(value) && !strings.ContainsAny(value, "?\x00") && !yield(strings.TrimSpace(key), value) {
				return
			}
		}
	}
}
