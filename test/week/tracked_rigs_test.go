//go:build rigs

package week

import (
	"testing"

	"paddock/test/rig"
)

func init() {
	days = append(days, day{50, "Wednesday: a team's repository, with .vscode and husky", teamRepository})
}

func teamRepository(t *testing.T, week *week) {
	const clean = ` && test -z "$(git status --porcelain | tee /dev/stderr)"`
	week.UseRigs("husky")
	week.Write("~/mate/.vscode/settings.json", "first\n")
	week.Write("~/mate/.husky/pre-commit", "echo the hook ran\n")
	week.Repo("~/mate")
	// The sleep lets the clock that files are dated by move on.
	week.Outside(`git clone -q --bare ~/mate ~/team.git && git clone -q -c commit.gpgsign=false ~/team.git ~/team && cd ~/mate &&
		echo second > .vscode/settings.json && mkdir .claude && echo {} > .claude/settings.json &&
		git add . && git commit -qm second && git push -q ~/team.git main && sleep 0.03`).OK()
	w := week.In("~/team")
	inside := func(line string) rig.Result { return w.Inside(line+clean, "--allow-write", "~/team.git").OK() }

	inside("git pull -q && git switch -qc work && git push -qu origin work").Lacks("paddock apply")
	w.Outside("git config branch.work.remote && cat .vscode/* .claude/*" + clean).OK().Is("origin\nsecond\n{}")

	const commit = " && git commit --allow-empty -m work 2>&1"
	inside("husky" + commit).Prints("the hook ran").Says("this sandbox only")
	w.Outside("true" + commit + clean).OK().Lacks("the hook ran")
	w.Outside("husky").OK()
	inside("husky" + commit).Prints("the hook ran").Lacks("paddock apply")

	inside("echo skill > .claude/skill.md && git add . && git commit -qm skill").Says("-- .claude")
	w.WantAbsent(".claude/skill.md")
	w.Paddock("diff").OK().Prints("+skill")
	w.Paddock("apply", "--", ".claude").OK()
	w.Outside("true" + clean).OK()
}
