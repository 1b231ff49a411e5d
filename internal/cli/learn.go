package cli

import (
	"errors"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"paddock/internal/fault"
	"paddock/internal/sandbox"
	"paddock/internal/userenv"
)

func init() { policyCommands = append(policyCommands, newPolicyLearn) }

func newPolicyLearn() *cobra.Command {
	var options sandbox.Options
	cmd := &cobra.Command{
		Use:   "learn [flags] [--] COMMAND...",
		Short: "Run a command in a sandbox, and print a policy for what it was refused",
		Long: "Run a command in a sandbox that lets nothing extra through, and print a commented policy for\n" +
			"the hosts and files that it was refused. The command's own output goes to stderr. Credentials\n" +
			"and protected files are never proposed. Exits 0 once the policy is printed, even if the command failed.",
		Example: "  paddock policy learn -- npm test > learned.json",
		Args:    takes(1, -1),
		RunE: does(func(cmd *cobra.Command, env userenv.Env, args []string) error {
			options.Env, options.Command, options.Stderr = env, args, cmd.ErrOrStderr()
			out, err := takeStdout()
			if err != nil {
				return err
			}
			defer out.Close()
			code, proposal, err := sandbox.Learn(cmd.Context(), options)
			if proposal == nil || code == fault.CodeNotFound && err != nil {
				return err
			}
			_, writeErr := out.Write(proposal)
			return errors.Join(err, writeErr)
		}),
	}
	cmd.Flags().SetInterspersed(false)
	bindSandboxFlags(cmd, &options)
	return cmd
}

// takeStdout returns the standard output, and leaves the standard error in its place.
func takeStdout() (*os.File, error) {
	fd, err := unix.FcntlInt(uintptr(unix.Stdout), unix.F_DUPFD_CLOEXEC, unix.Stderr+1)
	if err == nil {
		err = unix.Dup2(unix.Stderr, unix.Stdout)
	}
	return os.NewFile(uintptr(fd), "stdout"), err
}
