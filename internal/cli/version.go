package cli

import "runtime/debug"

// release and commit are set by the linker; see the Makefile.
var release, commit = "0.1.0", ""

// version names the release and the commit that it was built from.
func version() string {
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
