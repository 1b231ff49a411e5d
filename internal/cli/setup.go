package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"paddock/internal/desktop"
	"paddock/internal/profile"
	"paddock/internal/userenv"
)

func init() { commands = append(commands, newSetup) }

func newSetup() *cobra.Command {
	var undo, asJSON, acceptMCP bool
	var options desktop.Options
	cmd := &cobra.Command{
		Use:   "setup",
		Short: "Make each installed agent start sandboxed under its own name",
		Long: "Write a shim for each installed agent, put the shims first on PATH for bash, zsh and fish,\n" +
			"and fill in Claude Code's own sandbox settings. Run it again after installing an agent.",
		Args: takes(0, 0),
		RunE: does(func(cmd *cobra.Command, env userenv.Env, _ []string) error {
			var done desktop.Report
			var err error
			if undo {
				done, err = desktop.Undo(env)
			} else {
				done, err = desktop.Setup(env, options)
			}
			if asJSON && err == nil {
				if !undo {
					err = offerMCP(cmd.ErrOrStderr(), env, acceptMCP, false)
				}
				return errors.Join(err, printJSON(cmd.OutOrStdout(), done))
			}
			printChanges(cmd.OutOrStdout(), cmd.ErrOrStderr(), env, done.Changes)
			if err == nil && !undo {
				err = offerMCP(cmd.OutOrStdout(), env, acceptMCP, true)
			}
			if err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), nextStep(done, undo))
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&undo, "undo", false, "take it all back")
	cmd.Flags().BoolVar(&options.Claude.AutoAllow, "claude-auto-allow", false, "let Claude Code run commands in its own sandbox without asking")
	cmd.Flags().BoolVar(&options.Claude.Strict, "claude-strict", false, "never let Claude Code run a command outside its own sandbox")
	cmd.Flags().BoolVar(&options.SkipClaude, "no-claude-settings", false, "leave Claude Code's settings alone")
	bindAcceptMCP(cmd, &acceptMCP)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printChanges(stdout, stderr io.Writer, env userenv.Env, changes []desktop.Change) {
	for _, change := range changes {
		path := env.Tilde(change.Path)
		switch {
		case change.Action == desktop.Skipped:
			printLines(stderr, "paddock: ", path+" is left untouched: "+change.Detail)
			printLines(stderr, "  fix: ", change.Fix)
		case change.Detail != "":
			printLines(stdout, fmt.Sprintf("%-9s", change.Action), path+" ("+change.Detail+")")
		default:
			printLines(stdout, fmt.Sprintf("%-9s", change.Action), path)
		}
	}
}

func nextStep(done desktop.Report, undo bool) string {
	changed := slices.ContainsFunc(done.Changes, func(c desktop.Change) bool { return c.Action != desktop.Skipped })
	switch {
	case undo && changed:
		return "Undone. Open a new shell. Policies, secrets and logs are kept."
	case undo:
		return "Nothing to undo."
	case len(done.Agents) == 0:
		return "No agent is on PATH. Install one (" + strings.Join(profile.Names(), ", ") + ") and run this again."
	case !changed:
		return "Nothing changed. Sandboxed by name: " + strings.Join(done.Agents, ", ") + "."
	}
	return "Open a new shell. These then start sandboxed: " + strings.Join(done.Agents, ", ") + ".\n" +
		"`unsandboxed AGENT` runs one on the host; `paddock setup --undo` takes this back."
}
