// Package release names the build, for both programs.
package release

import "runtime/debug"

// release and commit are set by the linker; see the Makefile.
var release, commit = "0.1.0", ""

// Version names the release and the commit that it was built from.
func Version() string {
	revision := commit
	if info, ok := debug.ReadBuildInfo(); ok && revision == "" {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				revision = setting.Value
			}
		}
	}
	if revision == "" {
		revision = "unknown"
	}
	return release + " (commit " + revision + ")"
}
