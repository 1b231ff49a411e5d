package cli

import (
	"cmp"
	"fmt"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"paddock/internal/control"
	"paddock/internal/fault"
	"paddock/internal/userenv"
)

func init() { commands = append(commands, newPs) }

// psEntry is one sandbox in `ps --json`.
type psEntry struct {
	Name    string    `json:"name"`
	State   string    `json:"state"`
	Project string    `json:"project"`
	Dir     string    `json:"dir"`
	Command string    `json:"command"`
	PID     int       `json:"pid"`
	Started time.Time `json:"started"`
}

func newPs() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "ps",
		Short: "List the running sandboxes",
		Args:  takes(0, 0),
		RunE: does(func(cmd *cobra.Command, env userenv.Env, _ []string) error {
			if err := control.Outside(env); err != nil {
				return err
			}
			records, err := control.List(env)
			if err != nil {
				return err
			}
			entries := []psEntry{}
			for _, r := range records {
				state := "running"
				if r.Suspended() {
					state = "suspended"
				}
				entries = append(entries, psEntry{r.Name, state, r.Project, r.Dir, r.Program, r.PID, r.Started})
			}
			if asJSON {
				return printJSON(cmd.OutOrStdout(), entries)
			}
			table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "NAME\tSTATE\tUP\tPID\tCOMMAND\tPROJECT")
			for _, e := range entries {
				fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%s\t%s\n", e.Name, e.State, time.Since(e.Started).Round(time.Second), e.PID,
					fault.Escape(cmp.Or(e.Command, "-")), fault.Escape(env.Tilde(e.Project)))
			}
			return table.Flush()
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
