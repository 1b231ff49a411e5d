//go:build rigs

package conformance

import (
	"testing"

	"paddock/test/rig"
)

func TestCommitsAreSignedByTheHostsGPG(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Use("gpg")
	m.Repo(".")
	m.Outside(`gpg --batch --passphrase '' --quick-generate-key "Dev <$(git config user.email)>" ed25519 sign never &&
		git config --global commit.gpgsign true`).OK()
	const commit = "git commit -q --allow-empty -m x"

	m.Inside(commit).Fails().Says("paddock connect signing")
	m.Paddock("connect", "signing").OK().Prints("openpgp")
	m.Inside(commit + " && git tag -s -m v1 v1 && test ! -e ~/.gnupg").OK()
	m.Outside("git verify-commit HEAD && git verify-tag v1").OK()
	m.Inside("echo a release | $(git config gpg.program) --status-fd=2 -bsau dev").Fails().Says("only commits and tags")
}
