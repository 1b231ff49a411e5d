package conformance

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"paddock/internal/boundary"
	"paddock/test/rig"
)

// listTree prints every name with its type, mode, target and content.
const listTree = `find . -printf '%p %y %m %l\n' | sort; find . -type f -exec cksum {} + | sort`

func stagedProject(t *testing.T) *rig.Machine {
	t.Helper()
	m := rig.New(t)
	for _, name := range []string{"a", "b", "dir/c", "dir/sub/d"} {
		m.Write(name, "first line\nthis is "+name+"\n")
	}
	m.Repo(".")
	return m
}

func TestStagedChangesCarryOverAndBack(t *testing.T) {
	t.Parallel()
	rig.Needs(t, boundary.Stage)
	m := stagedProject(t)
	m.Outside("git clone -q . ~/copy").OK()
	before := m.Outside(listTree).OK().Stdout
	const work = `echo more >> a && mv b 'new name' && rm -r dir/sub && chmod +x dir/c && ln -s a link &&
		head -c 3000 /dev/urandom > "$(printf 'bin\377')" && printf 'no end' > end && : > empty && git add -A && git commit -qm inside`
	m.Inside(work, "--stage").OK().Says("paddock diff")
	if now := m.Outside(listTree).Stdout; now != before {
		t.Fatalf("the run changed the project:\n%s\nwas:\n%s", now, before)
	}
	patch := m.Paddock("diff").OK().Prints("+more", "rename from b", "new mode 100755", "refs/heads/main").Stdout
	m.In("~/copy").Stdin(patch).Outside("git apply --index").OK()

	m.Outside("touch dir/c.tmp && rm dir/c.tmp && touch -d yesterday .git/index && git status").OK()
	m.Paddock("apply").OK()
	m.Outside("git status --short && git fsck && git log -1 --format=%s").OK().Is("inside")
	m.In("~/copy").Outside("git write-tree").OK().Is(m.Outside("git rev-parse HEAD^{tree}").Out())
	m.Paddock("diff").OK().Is("")

	m.Paddock("undo").OK()
	m.Outside("git status --short && git fsck && git rev-list --count HEAD").OK().Is("1")
	m.Paddock("discard").OK()
	m.Paddock("diff", "--json").OK().Is("[]")
}

func TestStagedCommitInALinkedWorktree(t *testing.T) {
	t.Parallel()
	rig.Needs(t, boundary.Stage)
	m := stagedProject(t)
	m.Outside("git worktree add -q ~/tree").OK()
	tree := m.In("~/tree")
	tree.Inside("echo more >> a && git commit -qam inside", "--stage").OK()
	m.Outside("git rev-list --count tree").OK().Is("1")
	tree.Paddock("apply").OK()
	tree.Outside("git status --short && git rev-list --count tree").OK().Is("2")
}

func TestStagedCommitFromASubfolder(t *testing.T) {
	t.Parallel()
	rig.Needs(t, boundary.Stage)
	m := stagedProject(t).In("dir")
	m.Inside("echo more >> c && git commit -qam inside && echo x > sub/d && chmod 0 sub/d sub", "--stage").OK()
	m.Paddock("diff").OK().Prints("b/dir/c", "b/dir/sub/d")
	m.Paddock("apply").OK()
	m.Outside("git rev-list --count HEAD && stat -c %a sub").OK().Is("2\n0")
	m.Paddock("undo").OK()
	m.Outside("git status --short && git rev-list --count HEAD").OK().Is("1")
}

func TestApplyAndDiscardTakePaths(t *testing.T) {
	t.Parallel()
	rig.Needs(t, boundary.Stage)
	m := stagedProject(t)
	m.Inside("echo 1 > a; echo 2 > b; mkdir -p x/y; echo 3 > x/y/z; echo 4 > x/other", "--stage", "--name", "job").OK()
	m.Paddock("apply", "jbo").Exits(125).Says("job")
	m.Paddock("apply", "--", "missing").Exits(125).Says("missing")
	m.Paddock("apply", "job", "--", "a", "x/y/z").OK()
	m.WantFile("x/y/z", "3\n")
	m.WantAbsent("x/other")
	m.Paddock("discard", "--", "b").OK()
	m.Paddock("diff").OK().Prints("x/other").Lacks("a/b", "x/y/z")
	m.Paddock("undo", "--", "x").OK()
	m.WantAbsent("x")
	m.WantFile("a", "1\n")
}

func TestAConflictIsNamedAndChangesNothing(t *testing.T) {
	t.Parallel()
	rig.Needs(t, boundary.Stage)
	m := stagedProject(t)
	p := m.StartInside("cat a; read line; echo inside | tee -a a b dir/c new; rm -r dir/sub", "--stage")
	p.Expect("this is a")
	m.Paddock("apply").Exits(125).Says("still running")
	m.Outside("echo during > tmp && mv tmp a").OK()
	p.Send("\n")
	p.Wait().OK()
	m.Write("b", "after")
	m.Write("dir/sub/mine", "after")
	before := m.Outside(listTree).Stdout
	m.Paddock("apply").Exits(1).Says("  a\n", "  b\n", "dir/sub/mine").Lacks("dir/c")
	m.Outside(listTree).Is(strings.TrimSpace(before))

	m.Paddock("apply", "--", "dir/c", "new").OK()
	m.Write("new", "mine")
	m.Paddock("undo").Exits(1).Says("new")
	m.Outside("cat dir/c").Prints("inside")
}

func TestAStagedProtectedFileMustBeNamed(t *testing.T) {
	t.Parallel()
	rig.Needs(t, boundary.Stage)
	m := stagedProject(t)
	m.Inside(plant+`echo x > .git/hooks/pre-commit; plant .git/config; mkdir .vscode; echo x > .vscode/tasks.json; echo ../x > .git/commondir
		git init -q ~/t && cp -r ~/t good && cp -r ~/t bad && plant bad/.git/config && echo x > bad/.git/hooks/post-commit
		ln -s elsewhere .github; echo x > deploy; echo x > plain`, "--stage", "--deny-write", "deploy").OK()
	m.Paddock("apply", "--", ".").OK().Says(".git/hooks", ".git/config", ".vscode", "bad/.git/config")
	for _, path := range []string{".git/hooks/pre-commit", ".git/commondir", ".vscode", ".github", "bad/.git/config", "bad/.git/hooks/post-commit", "deploy"} {
		m.WantAbsent(path)
	}
	m.WantFile("plain", "x\n")
	m.Outside("git status && git -C good config core.bare").OK()
	m.WantAbsent("~/ran")
	m.Paddock("apply", "--", ".vscode", ".git/hooks/pre-commit").OK()
	m.WantFile(".vscode/tasks.json", "x\n")
	m.WantFile(".git/hooks/pre-commit", "x\n")
}

func TestApplyFollowsNoLink(t *testing.T) {
	t.Parallel()
	rig.Needs(t, boundary.Stage)
	m := stagedProject(t)
	m.Write("~/private/c", "secret")
	m.Inside("rm -r dir a; ln -s ~/private dir; ln -s ~/private/c a", "--stage").OK()
	m.Paddock("diff").OK().Lacks("secret")
	m.Paddock("apply").OK()
	m.Paddock("undo").OK()
	m.WantFile("~/private/c", "secret")
	m.Outside("git status --short; ls ~/private").OK().Is("c")
}

func TestDiffIsEscapedOnATerminal(t *testing.T) {
	t.Parallel()
	rig.Needs(t, boundary.Stage)
	m := rig.New(t)
	m.Inside(`printf 'a\033[2Jb\n' > "$(printf 'name\033[31m')"`, "--stage").OK()
	m.Terminal(rig.PaddockArgs("diff")...).Wait().OK().Prints(`a\x1b[2Jb`).Lacks("\x1b")
}

func TestStagedRunAndApplyEqualADirectRun(t *testing.T) {
	rig.Needs(t, boundary.Stage)
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "15", "rapid.nofailfile": "true"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue && os.Getenv(strings.ToUpper(strings.ReplaceAll(name, ".", "_"))) == "" {
			_ = f.Value.Set(value)
			defer f.Value.Set(f.DefValue) //nolint:errcheck // the default parses
		}
	}
	machine, runs := rig.New(t), 0
	path := rapid.SampledFrom([]string{"a", "b", "d", "e", "d/a", "d/e", "e/a", "d/e/a", "d/e/b", "'x y'"})
	command := rapid.Custom(func(t *rapid.T) string {
		form := rapid.SampledFrom([]string{
			"echo new > $1", "echo more >> $1", `printf '\0\1' > $1`, "mkdir -p $1", "mkdir -p $1 && echo x > $1/a", "rm -rf $1",
			"rm -rf $1 && mkdir $1", "mv -T $1 $2", "cp -rT $1 $2", "ln -sfnT nowhere/$2 $1", "chmod 750 $1", "chmod 700 $1", "mkfifo $1.p",
		}).Draw(t, "form")
		return strings.NewReplacer("$1", path.Draw(t, "first"), "$2", path.Draw(t, "second")).Replace(form)
	})
	script := func(t *rapid.T, name string) string {
		return "{ :\n" + strings.Join(rapid.SliceOfN(command, 4, 16).Draw(t, name), "\n") + "\n} 2>/dev/null; true"
	}
	rapid.Check(t, func(t *rapid.T) {
		m := machine.For(t)
		runs++
		direct, staged := m.In(m.Mkdir(fmt.Sprint("direct", runs))), m.In(m.Mkdir(fmt.Sprint("staged", runs)))
		setUp, work := "mkdir -p d/e; echo 1 | tee a d/a d/e/a;"+script(t, "set-up"), script(t, "work")
		direct.Outside(setUp).OK()
		staged.Outside(setUp).OK()
		first := staged.Outside(listTree).Out()
		direct.Inside(work).OK()
		last := direct.Outside(listTree).Out()

		staged.Inside(work, "--stage").OK()
		staged.Outside(listTree).Is(first)
		staged.Paddock("apply").OK()
		staged.Outside(listTree).Is(last)
		if first != last {
			staged.Paddock("undo").OK()
			staged.Outside(listTree).Is(first)
		}
	})
}
