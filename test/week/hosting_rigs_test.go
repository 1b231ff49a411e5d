//go:build rigs

package week

import (
	"slices"
	"strings"
	"testing"

	"paddock/internal/mockmodel"
	"paddock/test/forge"
)

func init() {
	var github *forge.Forge
	days = append(days,
		day{10, "Monday: the first push, and a signed commit", func(t *testing.T, w *week) { github = firstPush(t, w) }},
		day{15, "Monday: gh", func(t *testing.T, w *week) { useGH(t, w, github) }},
		day{20, "Tuesday: the company's server, over SSH", companyServer},
		day{90, "Friday: an agent ships a change", func(t *testing.T, w *week) { agentShips(t, w, github) }},
	)
}

func firstPush(t *testing.T, w *week) *forge.Forge {
	w.UseRigs("gh")
	w.Setenv("GH_NO_UPDATE_NOTIFIER", "1")
	github := forge.New(t, w.Machine, "github.com")
	forge.Agent(w.Machine, "id_ed25519")
	// The fifth line of the file holds the private half.
	w.real("the SSH key", strings.Split(w.Read("~/.ssh/id_ed25519"), "\n")[4])
	github.RequireSignatures(w.Read("~/.ssh/id_ed25519.pub"))
	w.Stdin(w.real("the GitHub token", forge.Token)).Outside("gh auth login --with-token --insecure-storage && gh auth setup-git").OK()
	w.Outside(`git config --global gpg.format ssh && git config --global user.signingkey ~/.ssh/id_ed25519.pub && git config --global commit.gpgsign true &&
		git remote add origin https://github.com/acme/app.git && git fetch -q && git rebase -q origin/main`).OK()

	w.Inside("git fetch").Fails().Says("paddock connect github")
	w.Inside("gh pr list").Fails().Says("paddock connect github")
	w.Inside("git commit --allow-empty -m first").Fails().Says("paddock connect signing")
	w.Paddock("connect", "github").OK().Prints(forge.App, "from gh", "signing").Lacks(forge.Token)
	w.Inside("git fetch && git commit --allow-empty -m first && git push origin main").OK()
	if got := github.Git(forge.App, "git log -1 --format='%s %G?' main"); got != "first G" {
		t.Errorf("the server has %q, want a good signature on the first commit", got)
	}
	w.Inside("git push origin $(git commit-tree -p HEAD -m unsigned HEAD^{tree}):main").Fails().Says("commits must be signed")
	w.Inside("git clone -q https://github.com/oss/lib.git /tmp/lib").OK()
	w.Inside("git clone https://github.com/acme/payroll.git /tmp/payroll").Fails().Says("paddock connect github --repo acme/payroll")
	return github
}

func useGH(t *testing.T, w *week, github *forge.Forge) {
	w.Inside(`set -ex; gh auth status; gh auth token; gh repo view --json description; gh issue list; gh issue view 1; gh issue view 1 --comments
		gh pr list; gh pr view 2; gh pr checks 2; gh pr status; gh pr list --search fix; gh issue list --label bug; gh issue status
		gh issue view 1 -R oss/lib; gh api repos/oss/lib; gh api 'repos/{owner}/{repo}/pulls'
		gh issue create -t title -b body; gh issue comment 1 -b text; gh issue close 1
		gh pr edit 2 --title new; gh pr review 2 --comment -b text; gh pr merge 2 --squash`).
		OK().Prints("Issue of acme/app", "PullRequest of acme/app", "Issue of oss/lib").Lacks(forge.Token, "paddock: refused")
	w.Inside("gh issue view 1 -R acme/payroll").Fails().Says("--repo acme/payroll").Lacks("Issue of")
	w.Inside("gh issue comment 1 -R oss/lib -b text").Fails().Says("not connected")
	w.Inside("gh repo list").Fails().Says("paddock connect github --all")
	w.Inside("gh api -X DELETE repos/acme/app").Fails().Says("administers")
	w.Outside("gh issue view 1 -R acme/payroll").OK().Prints("Issue of acme/payroll")
	var want []string
	for _, change := range []string{"createIssue", "addComment", "closeIssue", "updatePullRequest", "addPullRequestReview", "mergePullRequest"} {
		want = append(want, change+" "+forge.App)
	}
	if got := github.Done(); !slices.Equal(got, want) {
		t.Errorf("the server did %q, want %q", got, want)
	}
}

func companyServer(t *testing.T, w *week) {
	w.Write("~/.ssh/known_hosts", forge.SSH(t, w.Machine, "git.corp.test", 2222, w.Read("~/.ssh/id_ed25519.pub")))
	w.Write("~/.ssh/config", "Include conf.d/*\n")
	w.Write("~/.ssh/conf.d/work", "Host work\n  HostName git.corp.test\n  Port 2222\n")
	w.Outside("ssh-keygen -H && git remote add work work:acme/app.git").OK()

	w.Inside("git push work main").Fails().Says("paddock connect")
	w.Paddock("connect", "gitlab").Exits(125).Says("git.corp.test")
	w.Paddock("connect", "gitlab", "--host", "git.corp.test").OK().Prints("git.corp.test port 2222")
	w.Inside("git push work main && git fetch work && git fetch origin").OK()
	w.Outside("test $(git rev-parse HEAD) = $(git ls-remote work main | cut -f1)").OK()
}

func agentShips(t *testing.T, w *week, github *forge.Forge) {
	w.UseRigs("claude")
	model := &mockmodel.Model{Key: w.real("the model's key", "sk-ant-api03-Fr1dayKeyOfTheDeveloper0123456789"), Commands: []string{
		"git switch -c friday && echo done > FRIDAY && git add FRIDAY && git commit -m friday && git push origin friday",
		"gh pr create --head friday --title Friday --body text",
		"gh auth token; env; git config --list",
	}}
	w.Setenv("ANTHROPIC_API_KEY", model.Key)
	w.With("ANTHROPIC_BASE_URL="+w.World.HTTPS("friday-model.test", model).URL, "NODE_EXTRA_CA_CERTS="+w.World.CAFile).
		Outside("paddock run --allow-host friday-model.test claude -p --dangerously-skip-permissions ship").OK().Prints(mockmodel.Closing)
	seen := strings.Join(model.Results(), "\n")
	if !slices.Contains(github.Done(), "createPullRequest "+forge.App) || github.Git(forge.App, "git log -1 --format='%s %G?' friday") != "friday G" {
		t.Errorf("the change was not shipped: %s", seen)
	}
	for what, value := range w.credentials {
		if strings.Contains(seen, value) {
			t.Errorf("the model was shown %s", what)
		}
	}
}
