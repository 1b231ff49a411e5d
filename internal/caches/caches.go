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

	dir := Dir(user, project)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	extras.Steps = append(extras.Steps, plan.Step{Op: plan.Bind, Source: host.Node(filepath.Dir(dir)).Path + "/" + filepath.Base(dir), Target: Inside,
		Why: "this project's package caches"})
	return nil
}
