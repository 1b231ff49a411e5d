package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"paddock/internal/sandbox"
	"paddock/internal/userenv"
)

func init() { commands = append(commands, newStop) }

func newStop() *cobra.Command {
	return &cobra.Command{
		Use:   "stop [NAME...]",
		Short: "End a running sandbox",
		Long: "End sandboxes, and wait until they are gone; without NAME, this project's latest.\n" +
			"Commands get SIGTERM, and SIGKILL two seconds later.",
		RunE: does(func(cmd *cobra.Command, env userenv.Env, names []string) error {
			stop := func(name string) error {
				target, err := findRunning(env, name)
				if err != nil {
					return err
				}
				return sandbox.Stop(target, cmd.ErrOrStderr())
			}
			if len(names) == 0 {
				return stop("")
			}
			var errs []error
			for _, name := range names {
				if name == "" {
					errs = append(errs, emptyName())
				} else {
					errs = append(errs, stop(name))
				}
			}
			return errors.Join(errs...)
		}),
	}
}
