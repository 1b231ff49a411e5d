package cli

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"paddock/internal/control"
	"paddock/internal/policy"
	"paddock/internal/sandbox"
	"paddock/internal/userenv"
	"paddock/internal/watch"
)

func init() { commands = append(commands, newWatch) }

func newWatch() *cobra.Command {
	var asJSON bool
	var lasts string
	cmd := &cobra.Command{
		Use:   "watch",
		Short: "See running sandboxes live, and answer their questions",
		Long: "Show running sandboxes, their use of resources, ports, grants and decisions.\n" +
			`With "unlisted": "ask", connections to unlisted hosts are put to you here.` + "\n" +
			"Without a terminal, or with --json, it prints the present state once and asks nothing.",
		Args: takes(0, 0),
		RunE: does(func(cmd *cobra.Command, env userenv.Env, _ []string) error {
			if err := control.Outside(env); err != nil {
				return err
			}
			duration, err := policy.ParseDuration(lasts)
			if err != nil {
				return err
			}
			if asJSON || !term.IsTerminal(int(os.Stdin.Fd())) || !term.IsTerminal(int(os.Stdout.Fd())) {
				return printSnapshot(cmd, env, asJSON)
			}
			return watch.Run(cmd.Context(), watch.Options{Env: env, In: os.Stdin, Out: os.Stdout, For: duration,
				Allow: func(target control.Record, yes watch.Lasting) (string, error) {
					flags := grantFlags{lasts: lasts, save: yes.For == 0, project: yes.Project}
					said, err := flags.allow(env, &target, sandbox.Grant{Host: yes.Host, For: yes.For})
					return strings.Join(said, "; "), err
				}})
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the present state as JSON")
	cmd.Flags().StringVar(&lasts, "for", "10m", "the `DURATION` of a yes for a time")
	return cmd
}

func printSnapshot(cmd *cobra.Command, env userenv.Env, asJSON bool) error {
	const mostLines = 500
	snapshot, err := watch.Take(env)
	if err != nil {
		return err
	}
	if asJSON {
		return printJSON(cmd.OutOrStdout(), snapshot)
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), strings.Join(snapshot.Lines(time.Now(), mostLines), "\n"))
	return err
}
