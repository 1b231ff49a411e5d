package cli

import (
	"github.com/spf13/cobra"

	"paddock/internal/fault"
	"paddock/internal/sandbox"
	"paddock/internal/userenv"
)

func init() { commands = append(commands, newRun) }

func newRun() *cobra.Command {
	var options sandbox.Options
	cmd := &cobra.Command{
		Use:   "run [flags] [--] COMMAND...",
		Short: "Run a command in a sandbox",
		Long: "Run a command in a sandbox that ends with it. It can write the current folder, read the\n" +
			"project and the system, and reach the usual code hosts and package registries.\n" +
			"An agent's profile follows from the command's name.",
		Example: "  paddock run claude\n  paddock run --allow-host docs.example.com --allow-read ~/docs -- npm test",
		Args:    takes(1, -1),
		RunE: does(func(cmd *cobra.Command, env userenv.Env, args []string) error {
			options.Env, options.Command = env, args
			return runSandboxed(cmd, options)
		}),
	}
	// The command's own flags are its own.
	cmd.Flags().SetInterspersed(false)
	bindSandboxFlags(cmd, &options)
	return cmd
}

// bindSandboxFlags adds the flags of every command that starts a sandbox.
func bindSandboxFlags(cmd *cobra.Command, options *sandbox.Options) {
	cmd.Flags().StringVar(&options.Name, "name", "", "call the sandbox `NAME`")
	cmd.Flags().BoolVarP(&options.Quiet, "quiet", "q", false, "print only errors and warnings")
	bindStageFlags(cmd, &options.StageOptions)
	bindPolicyFlags(cmd, &options.PolicyOptions)
}

// runSandboxed runs a sandbox's main command, and ends as that does.
func runSandboxed(cmd *cobra.Command, options sandbox.Options) error {
	options.Stderr = cmd.ErrOrStderr()
	code, err := sandbox.Run(cmd.Context(), options)
	if err != nil {
		return err
	}
	return fault.Exit(code)
}
