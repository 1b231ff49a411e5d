package gitconfig

import (
	"slices"
	"strings"

	"paddock/internal/gitrepo"
	"paddock/internal/plan"
	"paddock/internal/probe"
)

// Redact returns the step that stands a copy over a repository's own
// configuration, if that holds a credential. Its remotes keep their addresses.
func Redact(host *probe.Host, file string) (plan.Step, bool) {
	n := host.Node(file)
	config, err := gitrepo.ParseConfig(host.Read(file, gitrepo.MaxConfig))
	if err != nil || len(n.Via) > 0 {
		return plan.Step{}, false
	}
	found := false
	for i, entry := range config {
		if entry.Name == "url" || entry.Name == "pushurl" {
			var secret bool
			config[i].Value, secret = withoutUser(entry.Value)
			found = found || secret
		}
	}
	kept := slices.DeleteFunc(config, func(entry gitrepo.Entry) bool {
		secret := isSecret(entry)
		found = found || secret
		return secret
	})
	return plan.Step{Op: plan.File, Target: file, Data: kept.Format(), ReadOnly: true, Why: "git's settings, without credentials"}, found
}

// withoutUser reports whether what it took out is more than an account's name.
func withoutUser(url string) (clean string, secret bool) {
	const shortestToken = 20
	if !plan.HasPassword(url) {
		return url, false
	}
	scheme, rest, _ := strings.Cut(url, "://")
	authority, _, _ := strings.Cut(rest, "/")
	at := strings.LastIndex(authority, "@")
	return scheme + "://" + rest[at+1:], at >= shortestToken || strings.Contains(authority[:at+1], ":")
}
