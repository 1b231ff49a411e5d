package cli

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"paddock/internal/control"
	"paddock/internal/fault"
	"paddock/internal/sandbox"
	"paddock/internal/userenv"
)

func init() { commands = append(commands, newWhy) }

func newWhy() *cobra.Command {
	var (
		options sandbox.Options
		running string
		asJSON  bool
	)
	kinds := []string{"host", "read", "write", "exec"}
	cmd := &cobra.Command{
		Use:   "why host|read|write|exec TARGET",
		Short: "Say whether a sandbox may reach a host or use a file, and by which rule",
		Long: "Say whether a sandbox started here may reach a host, or read, write or run a file, by which\n" +
			"rule, and how to allow it. Exits 0 if allowed and 1 if refused. Inside a sandbox it answers for\n" +
			"that sandbox, live grants included.",
		Example:   "  paddock why read ~/.ssh/config\n  paddock why host example.com:443\n  paddock why host 'POST https://api.github.com/user/keys'",
		Args:      takes(2, 3),
		ValidArgs: kinds,
		RunE: does(func(cmd *cobra.Command, env userenv.Env, args []string) error {
			if !slices.Contains(kinds, args[0]) {
				return fault.New(fmt.Sprintf("cannot explain %q", args[0]), "use one of: "+strings.Join(kinds, ", "))
			}
			q, err := whyQuestion(env, args)
			if err != nil {
				return err
			}
			options.Env = env
			a, err := askWhy(cmd, options, running, q)
			if err != nil {
				return err
			}
			if a.Error != "" {
				return fault.New(a.Error, `give HOST, HOST:PORT, a URL, or "METHOD URL"`)
			}
			err = printWhy(cmd.OutOrStdout(), env, a, asJSON)
			if !a.Allowed && !asJSON && running == "" {
				hintRunning(cmd.ErrOrStderr(), env)
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&running, "in", "", "ask the running sandbox `NAME`")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	bindPolicyFlags(cmd, &options.PolicyOptions)
	return cmd
}

func whyQuestion(env userenv.Env, args []string) (sandbox.Question, error) {
	q := sandbox.Question{Kind: args[0], Target: strings.Join(args[1:], " ")}
	switch {
	case q.Target == "":
		return q, fault.New("the target is empty", "name a host or a path")
	case q.Kind == "host":
	case len(args) > 2:
		return q, fault.New(fmt.Sprintf("unexpected argument %q", args[2]), "ask about one path at a time")
	case q.Target == "~" || strings.HasPrefix(q.Target, "~/"):
		q.Target = env.Home + q.Target[1:]
	case q.Kind == "exec" && !strings.Contains(q.Target, "/"):
		file, ok := sandbox.FindProgram(env, q.Target)
		if !ok {
			return q, &fault.Error{Cause: fmt.Sprintf("there is no program %q on PATH", q.Target), Remedy: "give its path", Code: 1}
		}
		q.Target = file
	case !filepath.IsAbs(q.Target):
		q.Target = env.Dir + "/" + q.Target
	}
	return q, nil
}

func askWhy(cmd *cobra.Command, options sandbox.Options, running string, q sandbox.Question) (a sandbox.Answer, err error) {
	var ownPolicy bool
	cmd.Flags().Visit(func(flag *pflag.Flag) { ownPolicy = ownPolicy || (flag.Name != "json" && flag.Name != "in") })
	switch _, notInside := os.Lstat(userenv.RunPath(sandbox.WhySocket)); {
	case running != "" && ownPolicy:
		return a, fault.New("a running sandbox has its policy already", "leave out --in, or the policy flags")
	case running != "":
		record, err := control.Find(options.Env, running, sandbox.ProjectOf(options.Env))
		if err == nil {
			err = record.Call(sandbox.WhyOp, q, &a)
		}
		return a, err
	case notInside == nil && !ownPolicy:
		return sandbox.WhyInside(q)
	}
	return sandbox.Why(options, q)
}

// hintRunning keeps a refusal from being taken for that of a sandbox which has grants of its own.
func hintRunning(stderr io.Writer, env userenv.Env) {
	if record, err := control.Find(env, "", sandbox.ProjectOf(env)); err == nil {
		fmt.Fprintf(stderr, "paddock: this is for a new sandbox; to ask the one that is running, add --in %s\n", record.Name)
	}
}

func printWhy(out io.Writer, env userenv.Env, a sandbox.Answer, asJSON bool) (err error) {
	if asJSON {
		err = printJSON(out, a)
	} else {
		verdict := map[string]string{"allow": "allowed", "deny": "refused", "ask": "refused unless you approve it"}[a.Decision]
		remedy := a.Remedy
		a.Remedy = ""
		_, err = fmt.Fprintf(out, "%s: %s %s\n  rule: %s\n", verdict, a.Kind, fault.Escape(env.Tilde(a.Target)), fault.Escape(a.Explain("")))
		if remedy != "" && !a.Allowed {
			fmt.Fprintf(out, "  to allow it: %s\n", fault.Escape(remedy))
		}
	}
	if err == nil && !a.Allowed {
		return fault.Exit(1)
	}
	return err
}
