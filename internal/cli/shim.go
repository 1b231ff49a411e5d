package cli

import (
	"syscall"

	"github.com/spf13/cobra"

	"paddock/internal/desktop"
	"paddock/internal/fault"
	"paddock/internal/sandbox"
	"paddock/internal/userenv"
)

func init() {
	commands = append(commands, newShim, newUnsandboxed)
	roles[desktop.Unsandboxed] = func(args []string) error {
		root := Root()
		root.SetArgs(append([]string{desktop.Unsandboxed}, args...))
		return root.Execute()
	}
}

// newShim is what the shims call, so it has to stay as it is for those on disk.
func newShim() *cobra.Command {
	return &cobra.Command{
		Use:                "shim AGENT [ARG...]",
		Hidden:             true,
		DisableFlagParsing: true,
		Args:               takes(1, -1),
		RunE: does(func(cmd *cobra.Command, env userenv.Env, args []string) error {
			program, err := desktop.RealProgram(env, args[0])
			if err != nil {
				return err
			}
			if desktop.Confined(env) {
				return become(env, program, args[1:])
			}
			return runSandboxed(cmd, sandbox.Options{Env: env, Command: append([]string{program}, args[1:]...)})
		}),
	}
}

func newUnsandboxed() *cobra.Command {
	cmd := &cobra.Command{
		Use:   desktop.Unsandboxed + " AGENT [ARG...]",
		Short: "Run an agent on the host, past its shim",
		Args:  takes(1, -1),
		RunE: does(func(_ *cobra.Command, env userenv.Env, args []string) error {
			if desktop.Confined(env) {
				return fault.New("this is a sandbox, and `unsandboxed` is no way out of one",
					"ask the user to grant what is needed; `paddock why` says what that is")
			}
			program, err := desktop.RealProgram(env, args[0])
			if err != nil {
				return err
			}
			return become(env, program, args[1:])
		}),
	}
	cmd.Flags().SetInterspersed(false)
	return cmd
}

// become replaces this process with a program.
func become(env userenv.Env, program string, args []string) error {
	err := syscall.Exec(program, append([]string{program}, args...), env.Vars)
	code := fault.CodeNotRunnable
	if err == syscall.ENOENT {
		code = fault.CodeNotFound
	}
	return &fault.Error{Cause: "cannot run " + program, Remedy: "check that it is installed whole", Code: code, Err: err}
}
