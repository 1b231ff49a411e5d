package plan

import (
	"path"
	"slices"

	"paddock/internal/policy"
	"paddock/internal/userenv"
)

// macSystemPaths are shown besides SystemPaths, which hold Homebrew. Of /System
// and /Library only parts are: the rest leads to the data volume and to keychains.
var macSystemPaths = []string{
	// The dynamic linker's cache, frameworks and Rosetta.
	"/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes", "/Library/Apple", "/var/db/dyld", "/var/db/oah",
	// Time zones, and the choice of /bin/sh.
	"/var/db/timezone", "/var/select",
	// /usr/bin/git and cc run the tools of the chosen Xcode, which load frameworks
	// from beside its Developer folder and look up whether its licence was accepted.
	"/Library/Developer", "/Applications/Xcode.app", "/var/db/xcode_select_link/..", "/Library/Preferences/com.apple.dt.Xcode.plist",
	// Where the installers of languages put them.
	"/Library/Frameworks", "/Library/Java", "/Library/Perl", "/Library/Python", "/Library/Ruby", "/Library/TeX",
}

// macServiceData belongs to the user, not to a service's account: Homebrew's
// databases and logs.
var macServiceData = []string{"/opt/homebrew/var", "/usr/local/var", "/Library/Keychains"}

// macCredentials lie in ~/Library.
var macCredentials = []string{
	"Keychains", "Cookies", "HTTPStorages", "Safari", "Mail", "Messages", "Accounts", "Containers", "Group Containers",
	"Application Support/Google/Chrome", "Application Support/Chromium", "Application Support/Firefox",
	"Application Support/BraveSoftware", "Application Support/Microsoft Edge", "Application Support/Arc",
	"Application Support/1Password", "Application Support/Bitwarden", "Application Support/Bitwarden CLI",
	"Application Support/sops", "Application Support/pypoetry/auth.toml", "Application Support/doctl",
	"Application Support/com.apple.TCC", "Preferences/.wrangler",
}

func launchAgents(user userenv.Env) string { return path.Join(user.Home, "Library/LaunchAgents") }

func macHidden(user userenv.Env) []string {
	names := slices.Clone(macServiceData)
	for _, name := range macCredentials {
		names = append(names, path.Join(user.Home, "Library", name))
	}
	return names
}

// MacNames lists what Make needs in Facts.Nodes besides Names, under Seatbelt.
func MacNames(user userenv.Env) []string {
	return slices.Concat(macSystemPaths, macHidden(user), []string{launchAgents(user)})
}

// addMac adds the defaults that only a Mac has.
func (m *maker) addMac() {
	f := m.facts
	if m.seatbelt = f.Features.Seatbelt; !m.seatbelt || f.Bare {
		return
	}
	for _, name := range macSystemPaths {
		if n := f.node(name); n.Kind == Folder || n.Kind == Regular {
			m.grant(rule{Node: n, effect: shows, text: "system folders are read-only", origin: builtIn})
		}
	}
	for _, name := range macHidden(f.User) {
		m.deny(rule{Node: f.node(name), effect: hides, source: fromBuiltin, text: credentialRule, origin: builtIn})
	}
	m.deny(rule{Node: f.node(launchAgents(f.User)), effect: protects, source: fromBuiltin, text: "protected: launchd runs these jobs", origin: builtIn})
}

// elsewhere refuses a path of scratch space where nothing can be mounted there.
// Home is left to its own rule.
func (p *Plan) elsewhere(s state, flag, file string) (policy.Decision, bool) {
	own := s.view == scratch && s.reader.Path != p.user.Home || s.view == foreign && s.reader.mount.Op == Proc
	if !p.seatbelt || !own {
		return policy.Decision{}, false
	}
	d := p.refusal(s.reader, flag, file)
	d.Rule = "under seatbelt it is the host's; the sandbox's own files go in $TMPDIR"
	return d, true
}
