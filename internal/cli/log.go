package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"paddock/internal/fault"
	"paddock/internal/journal"
	"paddock/internal/sandbox"
	"paddock/internal/userenv"
)

func init() { commands = append(commands, newLog) }

func newLog() *cobra.Command {
	var follow, asJSON bool
	cmd := &cobra.Command{
		Use:   "log [NAME]",
		Short: "Show what a sandbox did and was refused",
		Long:  "Show the log of the latest sandbox called NAME, or else of this project's latest.",
		Args:  takes(0, 1),
		RunE: does(func(cmd *cobra.Command, env userenv.Env, args []string) error {
			log, err := findLog(env, args)
			if err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			show := func(event journal.Event) error { return printEvent(out, event) }
			if asJSON {
				show = func(event journal.Event) error { return json.NewEncoder(out).Encode(event) }
			}
			if follow {
				return log.Follow(cmd.Context(), show)
			}
			return log.Read(show)
		}),
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on until the sandbox ends")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object a line")
	return cmd
}

func findLog(env userenv.Env, args []string) (journal.Log, error) {
	const mostNames = 8
	logs, err := journal.StoreOf(env).List()
	if err != nil {
		return journal.Log{}, err
	}
	project, cause := sandbox.ProjectOf(env), "this project has no log"
	if len(args) > 0 {
		cause = fmt.Sprintf("no sandbox called %q has a log", args[0])
	}
	var names []string
	for _, log := range slices.Backward(logs) {
		if len(args) == 0 && log.Of(project) || len(args) > 0 && log.Sandbox == args[0] {
			return log, nil
		}
		if len(names) < mostNames && !slices.Contains(names, log.Sandbox) {
			names = append(names, log.Sandbox)
		}
	}
	switch {
	case len(names) > 0:
		return journal.Log{}, fault.New(cause, "name one of: "+strings.Join(names, ", "))
	case env.Inside():
		return journal.Log{}, fault.New("logs are not visible inside a sandbox", "run `paddock log` in a terminal of your own")
	}
	return journal.Log{}, fault.New(cause, "start a sandbox with `paddock run` first")
}

func printEvent(w io.Writer, event journal.Event) error {
	text := fmt.Sprintf("%s  %-9s %-5s  %s", event.Time.Local().Format(time.DateTime), event.Kind, event.Decision, event.Target)
	for _, more := range []string{event.Detail, event.Rule} {
		if more != "" {
			text += "  " + more
		}
	}
	_, err := fmt.Fprintln(w, fault.Escape(text))
	return err
}
