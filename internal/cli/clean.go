package cli

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"paddock/internal/fault"
	"paddock/internal/sandbox"
	"paddock/internal/userenv"
)

func init() { commands = append(commands, newClean) }

func newClean() *cobra.Command {
	var options sandbox.CleanOptions
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "clean",
		Short: "Remove what ended sandboxes left behind",
		Long: "Remove the records of dead sandboxes and logs older than 30 days, and finish the clean-up\n" +
			"of runs that crashed. Changes that are not applied are never removed; see `paddock discard`.",
		Args: takes(0, 0),
		RunE: does(func(cmd *cobra.Command, env userenv.Env, _ []string) error {
			options.Env, options.Stderr = env, cmd.ErrOrStderr()
			removed, err := sandbox.Clean(options)
			switch {
			case removed == nil:
			case asJSON:
				err = errors.Join(err, printJSON(cmd.OutOrStdout(), removed))
			default:
				printLeavings(cmd.OutOrStdout(), options, removed)
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&options.Logs, "logs", false, "also remove the logs of all ended sandboxes")
	cmd.Flags().BoolVar(&options.Caches, "caches", false, "also remove the caches of projects with no running sandbox")
	cmd.Flags().BoolVar(&options.Aside, "aside", false, "also remove protected files that were moved aside")
	cmd.Flags().BoolVar(&options.Undo, "undo", false, "also remove what is kept to undo changes that were applied")
	cmd.Flags().BoolVarP(&options.DryRun, "dry-run", "n", false, "only list what would be removed")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printLeavings(w io.Writer, options sandbox.CleanOptions, removed []sandbox.Leaving) {
	verb := "removed"
	if options.DryRun {
		verb = "would remove"
	}
	if len(removed) == 0 {
		fmt.Fprintln(w, "nothing to remove")
	}
	what := map[string]string{
		"sandbox": "the record of dead sandbox", "log": "the log of", "stage": "the finished stage of", "cache": "the cache", "aside": "the files in",
	}
	for _, leaving := range removed {
		line := fmt.Sprintf("%s %s %s", verb, what[leaving.Kind], options.Env.Tilde(leaving.Name))
		if leaving.Bytes >= 1<<20 {
			line += fmt.Sprintf(" (%d MiB)", leaving.Bytes>>20)
		}
		fmt.Fprintln(w, fault.Escape(line))
	}
}
