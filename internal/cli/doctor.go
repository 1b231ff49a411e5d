package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"paddock/internal/desktop"
	"paddock/internal/fault"
	"paddock/internal/userenv"
)

func init() { commands = append(commands, newDoctor) }

func newDoctor() *cobra.Command {
	var asJSON, acceptMCP bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Say what this machine can enforce, and how to fix the rest",
		Long:  "Try each part of a sandbox, and check the policies and the shims. The exit code is 1 if a check fails.",
		Args:  takes(0, 0),
		RunE: does(func(cmd *cobra.Command, env userenv.Env, _ []string) error {
			if acceptMCP || !asJSON && canAsk() {
				if err := offerMCP(cmd.ErrOrStderr(), env, acceptMCP, !asJSON); err != nil {
					return err
				}
			}
			checks := desktop.Doctor(env)
			if !asJSON {
				printChecks(cmd.OutOrStdout(), checks)
			} else if err := printJSON(cmd.OutOrStdout(), map[string]any{"checks": checks}); err != nil {
				return err
			}
			if slices.ContainsFunc(checks, func(c desktop.Check) bool { return c.Status == desktop.Fail }) {
				return fault.Exit(1)
			}
			return nil
		}),
	}
	bindAcceptMCP(cmd, &acceptMCP)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printChecks(w io.Writer, checks []desktop.Check) {
	width := 0
	for _, check := range checks {
		width = max(width, len(check.ID))
	}
	for _, check := range checks {
		prefix := fmt.Sprintf("%-4s  %-*s  ", check.Status, width, check.ID)
		printLines(w, prefix, check.Detail)
		if check.Fix != "" {
			printLines(w, strings.Repeat(" ", len(prefix))+"fix: ", check.Fix)
		}
	}
}
