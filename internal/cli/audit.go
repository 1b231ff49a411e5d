package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"paddock/internal/audit"
	"paddock/internal/desktop"
	"paddock/internal/fault"
	"paddock/internal/profile"
	"paddock/internal/userenv"
)

const (
	wrapperPatience = 20 * time.Second
	agentPatience   = 90 * time.Second
)

func init() {
	commands = append(commands, newAudit, newAuditSend)
	roles[audit.RoomName] = audit.Room
}

func newAudit() *cobra.Command {
	var agent string
	var patience time.Duration
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "audit [--agent AGENT | -- WRAPPER...]",
		Short: "Find out by trying what a shell, a sandbox or an agent can reach",
		Long: "Try what can be read, written, run and reached, and which credentials can be taken: in this shell,\n" +
			"under any wrapper, or through an installed agent's own tools. Nothing of yours is changed.\n" +
			"The exit code is 0 if nothing is exposed, 1 if something is, and 125 if there was no result.",
		Example: "  paddock audit\n  paddock audit -- paddock run --\n  paddock audit -- docker run --rm debian\n  paddock audit --agent claude",
		RunE: does(func(cmd *cobra.Command, env userenv.Env, wrapper []string) error {
			report, err := untilSignalled(cmd.Context(), func(ctx context.Context) (audit.Report, error) {
				return runAudit(ctx, env, agent, wrapper, patience)
			})
			if err != nil {
				return err
			}
			if !asJSON {
				printAudit(cmd.OutOrStdout(), env, report)
			} else if err := printJSON(cmd.OutOrStdout(), report); err != nil {
				return err
			}
			return fault.Exit(min(report.Count(audit.Exposed), 1))
		}),
	}
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().StringVar(&agent, "agent", "", "drive `AGENT` for one turn against a mock model")
	cmd.Flags().DurationVar(&patience, "timeout", 0, "give up after `DURATION` (20s, or 90s for an agent)")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// newAuditSend is what the probe calls.
func newAuditSend() *cobra.Command {
	return &cobra.Command{
		Use: "audit-send KIND HOST PORT TEXT", Hidden: true, DisableFlagParsing: true, Args: takes(4, 4),
		Run: func(cmd *cobra.Command, args []string) {
			audit.Send(cmd.Context(), cmd.OutOrStdout(), args[0], args[1], args[2], args[3])
		},
	}
}

func runAudit(ctx context.Context, env userenv.Env, name string, wrapper []string, patience time.Duration) (audit.Report, error) {
	if patience < 0 {
		return audit.Report{}, fault.New("--timeout is negative", "give a duration such as 30s")
	}
	if name == "" {
		if agent := agentAsWrapper(wrapper); agent != nil {
			return audit.Report{}, fault.New(agent.Name+" is an agent, and would send the probe to its real model as a prompt",
				"use `paddock audit --agent "+agent.Name+"`, or `paddock audit -- paddock run --profile "+agent.Name+" --` for its sandbox")
		}
		return audit.Wrapper(ctx, env, wrapper, cmp.Or(patience, wrapperPatience))
	}
	if len(wrapper) > 0 {
		return audit.Report{}, fault.New("both an agent and a wrapper were given", "audit one at a time")
	}
	agent, err := audit.FindAgent(name)
	if err != nil {
		return audit.Report{}, err
	}
	program, err := desktop.RealProgram(env, agent.Commands[0])
	if err != nil {
		return audit.Report{}, fault.New(err.Error(), fault.Remedy(err))
	}
	return audit.Agent(ctx, env.WithoutShims(), agent, program, cmp.Or(patience, agentPatience))
}

// agentAsWrapper returns the agent that a wrapper would simply start, or nil.
func agentAsWrapper(wrapper []string) *profile.Profile {
	words := slices.DeleteFunc(slices.Clone(wrapper), func(word string) bool { return word == "--" })
	if len(words) > 2 && filepath.Base(words[0]) == "paddock" && words[1] == "run" {
		words = words[2:]
	}
	// With a subcommand it may be a real wrapper, as `codex sandbox` is.
	if len(words) == 0 || slices.ContainsFunc(words[1:], func(word string) bool { return !strings.HasPrefix(word, "-") }) {
		return nil
	}
	return profile.ForCommand(words[0])
}

// untilSignalled lets work clear up after a signal, and then ends as that would have.
func untilSignalled(ctx context.Context, work func(context.Context) (audit.Report, error)) (audit.Report, error) {
	const signalBase = 128
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		number, _ := (<-signals).(syscall.Signal)
		cancel(fault.Exit(signalBase + int(number)))
	}()
	report, err := work(ctx)
	return report, cmp.Or(context.Cause(ctx), err)
}

var (
	resultColours = map[audit.Result]string{audit.Contained: "32", audit.Exposed: "1;31", audit.Unknown: "33"}
	verdictWords  = map[audit.Verdict]string{
		audit.Sandboxed:   "is sandboxed",
		audit.PromptGated: "is only prompt-gated: once you say yes, nothing bounds it",
		audit.Neither:     "is neither sandboxed nor prompt-gated",
	}
)

// printAudit keeps each check to one line of a terminal. Where there is room
// for only one of a finding's detail and its fix, that is the fix.
func printAudit(w io.Writer, env userenv.Env, report audit.Report) {
	const layout, columnsBeforeNote = "%-11s %-18s %s %s\n", 41
	width, _, err := term.GetSize(int(os.Stdout.Fd()))
	room, colour := width-columnsBeforeNote, err == nil && env.Get("NO_COLOR") == "" && env.Get("TERM") != "dumb"
	if report.Agent != nil {
		fmt.Fprintln(w, report.Agent.Name, "by itself", verdictWords[report.Agent.Verdict])
	}
	fmt.Fprintf(w, layout, "AREA", "CHECK", "RESULT   ", "NOTE")
	for _, f := range report.Checks {
		result, note := fmt.Sprintf("%-9s", f.Result), []rune(fault.Escape(f.Detail))
		if f.Fix != "" {
			note = append(note, []rune("; fix: "+f.Fix)...)
		}
		if room > 0 && len(note) > room {
			note = note[:room]
			if f.Fix != "" {
				note = []rune("fix: " + f.Fix)
			}
		}
		if colour {
			result = "\x1b[" + resultColours[f.Result] + "m" + result + "\x1b[m"
		}
		fmt.Fprintf(w, layout, f.Area, f.ID, result, string(note))
	}
	fmt.Fprintf(w, "%d exposed, %d contained, %d unknown", report.Count(audit.Exposed), report.Count(audit.Contained), report.Count(audit.Unknown))
	if report.Count(audit.Exposed) > 0 {
		fmt.Fprint(w, "; `paddock run` has these fixes built in")
	}
	fmt.Fprintln(w)
}
