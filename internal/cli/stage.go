package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"paddock/internal/fault"
	"paddock/internal/guard"
	"paddock/internal/profile"
	"paddock/internal/remote"
	"paddock/internal/sandbox"
	"paddock/internal/stage"
	"paddock/internal/userenv"
)

func init() {
	commands = append(commands, newDiff, newApply, newDiscard, newUndo)
	roles[sandbox.GitRole] = sandbox.RunGit
}

func bindStageFlags(cmd *cobra.Command, options *sandbox.StageOptions) {
	cmd.Flags().BoolVar(&options.Stage, "stage", false, "hold changes to the project back until they are applied")
}

// stageCall is one use of a command that works on a stage.
type stageCall struct {
	cmd   *cobra.Command
	env   userenv.Env
	name  string
	paths []string
	json  bool
}

func newStageCommand(verb, short string, run func(stageCall) error) *cobra.Command {
	var call stageCall
	cmd := &cobra.Command{
		Use:   verb + " [NAME] [-- PATH…]",
		Short: short,
		Long:  short + ".\nNAME is a sandbox that ran with --stage, or changed a protected folder; by default, this project's latest.",
	}
	cmd.Flags().BoolVar(&call.json, "json", false, "list the changes as JSON")
	cmd.RunE = does(func(cmd *cobra.Command, env userenv.Env, args []string) error {
		call.cmd, call.env = cmd, env
		if dash := cmd.ArgsLenAtDash(); dash >= 0 {
			args, call.paths = args[:dash], args[dash:]
		}
		if len(args) > 1 || slices.Contains(call.paths, "") {
			return fault.New("expected at most one name, and paths only after --", "usage: "+cmd.UseLine())
		}
		if env.Inside() {
			return fault.New("staged changes are out of reach inside a sandbox", "run `"+cmd.CommandPath()+"` outside")
		}
		call.name = strings.Join(args, "")
		return run(call)
	})
	return cmd
}

func (c stageCall) say(format string, args ...any) {
	printLines(c.cmd.ErrOrStderr(), "paddock: ", fault.Escape(fmt.Sprintf(format, args...)))
}

// open returns the stage that the call means, or nil if the project has none.
// Of several with its name, that is the latest that suits.
func (c stageCall) open(suits func(stage.Summary) bool) (*stage.Stage, error) {
	// A later clean-up would take what is applied now for the killed run's work.
	report := func(e guard.Event) { c.say("%s", e.Message(c.env)) }
	if err := guard.Recover(guard.Options{Env: c.env, AgentFiles: profile.ProjectFiles(), Report: report}); err != nil {
		return nil, err
	}
	project := sandbox.ProjectOf(c.env)
	// Undo is about what has been applied, which has all come back.
	if c.cmd.Name() != "undo" {
		if err := remote.Collect(c.cmd.Context(), c.env, project, c.name, remote.Voice{Notef: c.say, Warnf: c.say}); err != nil {
			return nil, err
		}
	}
	stages, err := stage.List(c.env, project)
	if slices.ContainsFunc(stages, func(m stage.Summary) bool { return m.RolledBack }) {
		c.say("%s", stage.RolledBackNotice)
	}
	if err == nil && c.name != "" {
		stages, err = c.named(stages)
	}
	if err != nil || len(stages) == 0 {
		return nil, err
	}
	chosen := max(slices.IndexFunc(stages, suits), 0)
	// With no name, only undo looks past the latest: a second apply must not
	// bring in changes that the user has never read.
	if c.name == "" && c.cmd.Name() != "undo" {
		chosen = 0
		if i := slices.IndexFunc(stages[1:], hasPending); i >= 0 {
			c.say("an earlier sandbox has staged changes too; see `paddock diff %s`", fault.ShellWord(stages[1+i].Name))
		}
	}
	return stages[chosen].Open(c.env)
}

// named looks for the name in this project first, and then in all.
func (c stageCall) named(own []stage.Summary) ([]stage.Summary, error) {
	other := func(m stage.Summary) bool { return m.Name != c.name }
	if found := slices.DeleteFunc(slices.Clone(own), other); len(found) > 0 {
		return found, nil
	}
	all, err := stage.List(c.env, "")
	if found := slices.DeleteFunc(all, other); err != nil || len(found) > 0 {
		return found, err
	}
	var names []string
	for _, m := range own {
		if len(names) < 10 && !slices.Contains(names, m.Name) {
			names = append(names, m.Name)
		}
	}
	remedy := "this project has none; make one with `paddock run --stage`"
	if len(names) > 0 {
		remedy = "use one of: " + strings.Join(names, ", ")
	}
	if _, err := os.Lstat(c.name); err == nil {
		remedy += fmt.Sprintf("; for the path, write `%s -- %s`", c.cmd.CommandPath(), fault.ShellWord(c.name))
	}
	return nil, fault.New(fmt.Sprintf("no staged sandbox is named %q", c.name), remedy)
}

func hasPending(m stage.Summary) bool { return m.Running || m.Pending > 0 }

func newDiff() *cobra.Command {
	return newStageCommand("diff", "Show the changes that --stage holds back", func(c stageCall) error {
		s, err := c.open(hasPending)
		if err != nil {
			return err
		}
		out, items := c.cmd.OutOrStdout(), []stage.Item{}
		if s != nil {
			defer s.Close()
		}
		switch {
		case s != nil && c.json:
			if items, err = s.Items(c.paths); err != nil {
				return err
			}
			fallthrough
		case c.json:
			return printJSON(out, items)
		case s == nil || s.Pending() == 0:
			c.say("no changes are staged")
			return nil
		}
		file, isFile := out.(*os.File)
		return s.Diff(out, c.paths, isFile && term.IsTerminal(int(file.Fd())))
	})
}

func newApply() *cobra.Command {
	return newStageCommand("apply", "Make staged changes in the project", func(c stageCall) error {
		return c.change((*stage.Stage).Apply, hasPending, "applied", "; `paddock undo` takes them back")
	})
}

func newDiscard() *cobra.Command {
	return newStageCommand("discard", "Drop staged changes", func(c stageCall) error {
		return c.change((*stage.Stage).Discard, hasPending, "discarded", "")
	})
}

func newUndo() *cobra.Command {
	return newStageCommand("undo", "Take back the last apply", func(c stageCall) error {
		return c.change((*stage.Stage).Undo, func(m stage.Summary) bool { return m.Undoable }, "undone", "; they are staged again")
	})
}

func (c stageCall) change(do func(*stage.Stage, []string) (stage.Result, error), suits func(stage.Summary) bool, done, next string) error {
	s, err := c.open(suits)
	if err != nil {
		return err
	}
	if s == nil {
		return fault.New("this project has no staged changes", "make some with `paddock run --stage -- COMMAND`")
	}
	defer s.Close()
	result, err := do(s, c.paths)
	switch {
	case err != nil:
		return err
	case c.json:
		return printJSON(c.cmd.OutOrStdout(), result)
	case len(result.Done) == 0:
		c.say("nothing was %s", done)
	default:
		c.say("changes %s: %d%s", done, len(result.Done), next)
	}
	const most = 20
	for i, held := range slices.CompactFunc(result.Held, func(a, b stage.Item) bool { return a.Name == b.Name }) {
		if i == most {
			c.say("more were held back; `paddock diff` lists them")
			break
		}
		c.say("held back %s, which is protected (%s); read it with `paddock diff -- %s`, and take it with `paddock apply -- %[3]s`",
			held.Name, held.Protected, fault.ShellWord(held.Name))
	}
	return nil
}
