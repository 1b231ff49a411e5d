package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"paddock/internal/control"
	"paddock/internal/fault"
	"paddock/internal/sandbox"
	"paddock/internal/userenv"
	_ "paddock/internal/warm" // speeds this command up
)

func init() { commands = append(commands, newExec) }

func newExec() *cobra.Command {
	var options sandbox.ExecOptions
	var variables []string
	cmd := &cobra.Command{
		Use:   "exec [flags] [NAME] -- COMMAND...",
		Short: "Run a command in a running sandbox",
		Long: "Run a command in a sandbox from `paddock start` or `paddock run`; without NAME, in this\n" +
			"project's latest. What it leaves in the background runs on until the sandbox ends.",
		Example:               "  paddock exec -- npm test\n  paddock exec web -- bash",
		DisableFlagsInUseLine: true,
		RunE: does(func(cmd *cobra.Command, env userenv.Env, args []string) error {
			name := ""
			if len(args) > 0 && cmd.ArgsLenAtDash() != 0 {
				// Flags may follow the name too.
				if name = args[0]; name == "" {
					return emptyName()
				}
				if err := cmd.Flags().Parse(args[1:]); err != nil {
					return fault.New(err.Error(), "put -- before the command; usage: "+cmd.UseLine())
				}
				args = cmd.Flags().Args()
			}
			if len(args) == 0 {
				return fault.New("the command is missing", "usage: "+cmd.UseLine())
			}
			target, err := findRunning(env, name)
			if err == nil {
				options.Set, err = execVariables(env, variables)
			}
			if err != nil {
				return err
			}
			options.Env, options.Command, options.Stderr = env, args, cmd.ErrOrStderr()
			code, err := sandbox.Exec(cmd.Context(), target, options)
			if err != nil {
				return err
			}
			return fault.Exit(code)
		}),
	}
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().StringArrayVarP(&variables, "env", "e", nil, "pass or set `NAME[=VALUE]` for this command")
	cmd.Flags().BoolVarP(&options.Quiet, "quiet", "q", false, "print only errors and warnings")
	return cmd
}

// emptyName keeps a script's unset variable from meaning some other sandbox.
func emptyName() error {
	return fault.New("the sandbox's name is empty", "give a name from `paddock ps`, or leave it out for this project's latest sandbox")
}

// findRunning looks for the project only if there is no name to go by.
func findRunning(env userenv.Env, name string) (control.Record, error) {
	if name != "" {
		return control.Find(env, name, "")
	}
	return control.Find(env, "", sandbox.ProjectOf(env))
}

// execVariables turns each -e into NAME=VALUE. A NAME that is not set passes nothing.
func execVariables(env userenv.Env, flags []string) ([]string, error) {
	var variables []string
	for _, flag := range flags {
		name, value, set := strings.Cut(flag, "=")
		if name == "" || strings.ContainsAny(name, " \t\n*") {
			return nil, fault.New(fmt.Sprintf("-e: %q is not a variable's name", name), "write -e NAME or -e NAME=VALUE")
		}
		if !set {
			value, set = env.Lookup(name)
		}
		if set {
			variables = append(variables, name+"="+value)
		}
	}
	return variables, nil
}
