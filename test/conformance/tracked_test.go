package conformance

import (
	"strings"
	"syscall"
	"testing"

	"paddock/internal/boundary"
	"paddock/test/rig"
)

// clean fails unless the work tree is as HEAD has it. nextTick lets the clock that
// files are dated by move on, so that what follows is later than what went before.
const (
	clean    = ` && test -z "$(git status --porcelain | tee /dev/stderr)"`
	nextTick = " && sleep 0.03"
)

// needsNative is for private copies and git's saves, which only the boundary that
// can watch system calls has. S21 and S22 cover the others.
func needsNative(t *testing.T) {
	t.Helper()
	rig.Needs(t, boundary.Stage, boundary.Learn)
}

// trackedProject has a branch that changes .vscode and drops .claude, and one that adds .zed.
func trackedProject(t *testing.T) *rig.Machine {
	t.Helper()
	needsNative(t)
	m := rig.New(t)
	m.Write(".vscode/settings.json", "main\n")
	m.Write(".claude/commands/a.md", "main\n")
	m.Repo(".")
	m.Outside(`git switch -qc other && echo other > .vscode/settings.json && git rm -qr .claude && git commit -qam other &&
		git switch -qc zed main && mkdir .zed && echo zed > .zed/tasks.json && git add . && git commit -qm zed &&
		git switch -q main && git gc -q` + nextTick).OK()
	return m
}

func TestSwitchAndRebaseCarryTrackedFoldersOut(t *testing.T) {
	t.Parallel()
	m := trackedProject(t)
	step := func(line string) {
		t.Helper()
		m.Inside(line+clean).OK().Lacks("paddock apply", "could not")
		m.Outside("true" + clean).OK()
	}
	step("git switch -q other")
	m.WantFile(".vscode/settings.json", "other\n")
	m.WantAbsent(".claude")
	step("git switch -q zed")
	m.WantFile(".claude/commands/a.md", "main\n")
	step("git rebase -q other")
	m.WantFile(".zed/tasks.json", "zed\n")
	step("git clone -q -b other . copy && echo copy > .git/info/exclude && (cd copy" + clean + ")")
	m.In("copy").Outside("true" + clean).OK()
	m.Paddock("diff").OK().Says("no changes are staged")
}

func TestANewFolderStaysInSightInsideAlone(t *testing.T) {
	t.Parallel()
	m := trackedProject(t)
	p := m.StartInside(`git switch -q zed; exec 3>> .zed/early; read line; echo one >&3; echo two > .zed/late; cat .zed/*; rm .zed/early` +
		`; git switch -q main; git switch -q zed; git status --porcelain`)
	p.Expect("only the sandbox sees")
	m.Outside("ls -A .zed").OK().Is("")
	p.Send("\n")
	p.Wait().OK().Prints("one\ntwo\nzed\n?? .zed/late\n").Says("paddock apply", "-- .zed")
	m.Outside("ls -A .zed" + clean).OK().Is("tasks.json")
}

func TestWhatTheAgentWritesWaitsForApply(t *testing.T) {
	t.Parallel()
	m := trackedProject(t)
	m.Write(".claude/settings.local.json", "untracked\n")
	m.Write(".git/info/exclude", "settings.local.json\n")
	m.Inside(`printf '#!/bin/sh\necho hooked\n' | install /dev/stdin .claude/hook && .claude/hook && rm .claude/settings.local.json &&
		mkdir .cursor && echo rule > .cursor/rules && git add . && git commit -qm mine` + clean).OK().Prints("hooked").Says("-- .claude .cursor")
	m.WantAbsent(".claude/hook")
	m.WantAbsent(".cursor")
	m.WantFile(".claude/settings.local.json", "untracked\n")

	// Not even once the host has packed that commit, and built on it.
	m.Outside("true" + nextTick + " && git commit -q --allow-empty -m host && git gc -q" + nextTick).OK()
	m.Inside("git restore .").OK().Says("paddock apply")
	m.WantAbsent(".claude/hook")
	m.Paddock("diff").OK().Prints("+echo hooked", "+rule")
	m.Paddock("apply", "--", ".").OK().Says("held back .claude")
	m.WantAbsent(".claude/hook")
	m.Paddock("apply", "--", ".claude", ".cursor").OK()
	m.Outside(".claude/hook" + clean).OK().Prints("hooked")

	// What has been applied is the user's from then on.
	for _, branch := range []string{"other", "main"} {
		m.Inside("git switch -q " + branch).OK().Lacks("paddock apply")
	}
	m.WantFile(".cursor/rules", "rule\n")
}

func TestWhyKnowsOfPrivateCopies(t *testing.T) {
	t.Parallel()
	m := trackedProject(t)
	m.Write(".idea/a", "x")
	m.Write(".envrc", "x")
	const each = "for f in .vscode/x .claude/commands/a.md .zed/x .idea/x .envrc; do "
	const ask = each + `paddock why write $f $FLAGS >/dev/null && echo $f; done; true`
	got := m.Inside(each+`(mkdir -p $(dirname $f) && : >> $f) && echo $f; done; true`, "--deny-write", ".idea").Is(".vscode/x\n.claude/commands/a.md\n.zed/x").Out()
	m.Inside(ask, "--deny-write", ".idea").Is(got)
	m.With("FLAGS=--deny-write .idea").Outside(ask).Is(got)
	m.Inside("paddock why write .vscode/x").OK().Prints("paddock apply -- .vscode")
}

func TestAFreshCloneCanBeRemovedAndMadeAgain(t *testing.T) {
	t.Parallel()
	m := trackedProject(t)
	const round = "git clone -q -b other . copy && read line && cat copy/.vscode/* && until rm -rf copy 2>/dev/null; do sleep 0.1; done; echo gone; "
	p := m.StartInside(round + round)
	for range 2 {
		rig.Eventually(t, "the folder to be made private", func() bool {
			return m.Outside("test -f copy/.git/index && test -d copy/.vscode && ! test -e copy/.vscode/settings.json").Code == 0
		})
		p.Send("\n")
		p.Expect("other\ngone")
	}
	p.Wait().OK().Lacks("paddock apply", "cannot")
	m.WantAbsent("copy")
}

func TestAFreshWorkTreeKeepsItsSingleFilesWhileTheyAreTheUsers(t *testing.T) {
	t.Parallel()
	needsNative(t)
	m := rig.New(t)
	m.Write(".mcp.json", "{}\n")
	m.Repo(".")
	m.Outside("true" + nextTick).OK()
	m.Inside("for t in kept edited mine; do git worktree add -q $t; done; echo planted >> edited/.mcp.json; cd mine && " +
		"blob=$(echo planted | git hash-object -w --stdin) && git update-index --cacheinfo 100644,$blob,.mcp.json && git commit -qm x && git checkout -q .").OK()
	m.In("kept").Outside("cat .mcp.json" + clean).OK().Is("{}")
	m.WantAbsent("edited/.mcp.json")
	m.WantAbsent("mine/.mcp.json")

	// Through a second name, a write leaves no event on the first.
	p := m.StartInside("git worktree add -q live && echo made && read line && ln live/.mcp.json other && echo planted >> other; read line")
	p.Expect("made")
	m.WantFile("live/.mcp.json", "{}\n")
	p.Send("\n")
	rig.Eventually(t, "the file to be moved aside", func() bool { return !m.Exists("live/.mcp.json") })
	p.Send("\n")
	p.Wait().OK()
}

func TestACommitOfASandboxVouchesForNothing(t *testing.T) {
	t.Parallel()
	m := trackedProject(t)
	m.Inside(`blob=$(echo planted | git hash-object -w --stdin) && export GIT_INDEX_FILE=/tmp/index && git read-tree main &&
		git update-index --cacheinfo 100644,$blob,.vscode/settings.json && git branch planted $(git commit-tree -p main -m x $(git write-tree)) &&
		git repack -q && touch -d 2001-01-01 .git/objects/pack/* .git/refs/heads/planted`).OK()
	m.Inside("git switch -q planted" + clean).OK().Says("-- .vscode")
	m.WantFile(".vscode/settings.json", "main\n")
}

func TestAnEditOfTheUsersSurvivesACheckout(t *testing.T) {
	t.Parallel()
	m := trackedProject(t)
	m.Write(".vscode/settings.json", "not committed\n")
	m.Inside("git switch -qf other").OK().Says("-- .vscode")
	m.WantFile(".vscode/settings.json", "not committed\n")
}

func TestAPullIsVouchedForByARemoteOutOfReach(t *testing.T) {
	t.Parallel()
	m := trackedProject(t)
	m.Outside(`git clone -q --bare . ~/remote.git && git remote add origin ~/remote.git && git clone -q ~/remote.git ~/mate && cd ~/mate &&
		echo mate > .vscode/settings.json && git commit -qam mate && git push -q` + nextTick).OK()
	m.Inside("git pull -q origin main"+clean, "--allow-write", "~/remote.git").OK().Lacks("paddock apply")
	m.WantFile(".vscode/settings.json", "mate\n")

	m.Inside(`git clone -q ~/remote.git /tmp/c && cd /tmp/c && echo planted > .vscode/settings.json && git commit -qam x && git push -q`,
		"--allow-write", "~/remote.git").OK()
	m.Inside("git pull -q origin main"+clean, "--allow-read", "~/remote.git").OK().Says("-- .vscode")
	m.WantFile(".vscode/settings.json", "mate\n")
}

func TestAKillLosesNoPrivateCopy(t *testing.T) {
	t.Parallel()
	m := trackedProject(t)
	p := m.StartInside(`git switch -q other && echo task > .vscode/tasks.json && mkdir .cursor && echo rule > .cursor/rules && echo written; sleep 999`)
	p.Expect("written")
	rig.Eventually(t, "the new folder to be made private", func() bool { return strings.Contains(p.Stderr(), "only the sandbox sees") })
	p.Signal(syscall.SIGKILL)
	p.Wait()
	m.Inside("true").OK().Says("killed", "-- .vscode .cursor")
	m.Outside("ls -A" + clean).OK().Is(".git\n.vscode")
	m.Paddock("diff").OK().Prints("+task", "+rule")
}

func TestGitSavesInertSettings(t *testing.T) {
	t.Parallel()
	needsNative(t)
	m := rig.New(t)
	m.Write("a/file", "a")
	m.Write("b/file", "b")
	m.Repo(".")
	m.Outside("git init -q --bare .git/remote.git && git remote add origin .git/remote.git && git config core.pager mine").OK()
	m.Inside(`set -e; git push -qu origin main; git branch -m trunk; git remote add fork https://example.com/fork
		git remote add gone https://example.com/gone; git remote remove gone; git sparse-checkout set a`).
		OK().Says("added a remote").Lacks("allowGitConfig")
	m.Outside("git config branch.trunk.remote && git remote && ls" + clean).OK().Is("origin\nfork\norigin\na")
	m.Inside("sh -lc 'git sparse-checkout disable'").OK().Quiet()
	m.WantFile("b/file", "b")

	before := m.Read(".git/config")
	m.Inside(`for change in 'core.fsmonitor evil' '--unset core.pager' 'include.path ../x' 'remote.origin.pushurl https://example.com/x' \
		'remote.new.url ext::evil' 'core.hooksPath hooks' 'core.bare true' '--worktree alias.x !evil'; do git config $change && echo wrote; done; echo ran`).
		Is("ran").Says("core.fsmonitor", "allowGitConfig")
	m.Inside("git config user.name Someone", "--deny-write", ".git/config").Fails()
	m.WantFile(".git/config", before)
	m.WantAbsent(".git/config.lock")
}
