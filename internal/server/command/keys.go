package command

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"paddock/internal/fault"
	"paddock/internal/policy"
	"paddock/internal/server/store"
)

// withStore adapts work on the database, which a running server may have open too.
func withStore(work func(cmd *cobra.Command, db *store.Store, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		dir, err := stateDir(cmd)
		if err != nil {
			return err
		}
		db, err := store.Open(dir)
		if err != nil {
			return err
		}
		return errors.Join(work(cmd, db, args), db.Close())
	}
}

func newKey() *cobra.Command {
	add := &cobra.Command{
		Use: "add TEAM", Short: "Print a new key for a team, which is made if need be", Args: cobra.ExactArgs(1),
		RunE: withStore(func(cmd *cobra.Command, db *store.Store, args []string) error {
			if err := setQuota(cmd, db, args[0]); err != nil {
				return err
			}
			key, err := db.AddKey(args[0], time.Now())
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), key)
			}
			return err
		}),
	}
	bindQuota(add)
	list := &cobra.Command{Use: "list", Short: "List keys by their ids, with their teams' quotas", Args: cobra.NoArgs, RunE: withStore(listKeys)}
	list.Flags().Bool("json", false, "print JSON")
	remove := &cobra.Command{
		Use: "rm ID", Short: "Remove a key at once", Args: cobra.ExactArgs(1),
		RunE: withStore(func(_ *cobra.Command, db *store.Store, args []string) error { return db.RemoveKey(args[0]) }),
	}
	key := &cobra.Command{
		Use: "key", Short: "Add, list and remove teams' keys", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	key.AddCommand(add, list, remove)
	return key
}

func listKeys(cmd *cobra.Command, db *store.Store, _ []string) error {
	keys, err := db.Keys()
	if err != nil {
		return err
	}
	if asJSON, _ := cmd.Flags().GetBool("json"); asJSON {
		return json.NewEncoder(cmd.OutOrStdout()).Encode(keys)
	}
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tTEAM\tCREATED\tRUNNING\tTOTAL\tLIFETIME\tTEMPLATES")
	for _, key := range keys {
		lifetime := "any"
		if key.Quota.Lifetime > 0 {
			lifetime = (time.Duration(key.Quota.Lifetime) * time.Second).String()
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%d\t%s\t%s\n", key.ID, key.Team, key.Created.Format(time.DateOnly),
			key.Quota.Running, key.Quota.Total, lifetime, cmp.Or(strings.Join(key.Quota.Templates, ","), "all"))
	}
	return table.Flush()
}

func newQuota() *cobra.Command {
	cmd := &cobra.Command{
		Use: "quota TEAM", Short: "Change a team's quota, and print it as JSON", Args: cobra.ExactArgs(1),
		RunE: withStore(func(cmd *cobra.Command, db *store.Store, args []string) error {
			keys, err := db.Keys()
			if err == nil && args[0] != store.DefaultTeam && !slices.ContainsFunc(keys, func(key store.Key) bool { return key.Team == args[0] }) {
				err = fault.New(fmt.Sprintf("no key belongs to a team %q", args[0]), "see `paddockd key list`")
			}
			if err == nil {
				err = setQuota(cmd, db, args[0])
			}
			if err != nil {
				return err
			}
			quota, err := db.Quota(args[0])
			return errors.Join(err, json.NewEncoder(cmd.OutOrStdout()).Encode(quota))
		}),
	}
	bindQuota(cmd)
	return cmd
}

func bindQuota(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Uint16("max-running", 0, "sandboxes that may run at once (200 for a new team)")
	flags.Uint16("max-total", 0, "sandboxes that may exist, paused ones included (1000 for a new team)")
	flags.String("max-lifetime", "", "the longest `time` that one runs without a pause, such as 2d, or \"any\"")
	flags.StringSlice("template", nil, "the only `names` of templates that it may use; \"\" for all")
}

// setQuota changes what the flags name, and nothing else.
func setQuota(cmd *cobra.Command, db *store.Store, team string) error {
	const maxName = 64
	if team == "" || len(team) > maxName || strings.Trim(team, "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" {
		return fault.New(fmt.Sprintf("%.80q cannot name a team", team), "use up to 64 lower-case letters, digits, dots, dashes and underscores")
	}
	quota, err := db.Quota(team)
	if err != nil {
		return err
	}
	flags := cmd.Flags()
	for name, field := range map[string]*int{"max-running": &quota.Running, "max-total": &quota.Total} {
		if count, _ := flags.GetUint16(name); flags.Changed(name) {
			*field = int(count)
		}
	}
	if flags.Changed("template") {
		quota.Templates, _ = flags.GetStringSlice("template")
	}
	if text, _ := flags.GetString("max-lifetime"); text == "any" {
		quota.Lifetime = 0
	} else if flags.Changed("max-lifetime") {
		lifetime, err := policy.ParseDuration(text)
		if err != nil {
			return fault.Wrap(err, "cannot read --max-lifetime", `give a time such as 24h, or "any"`)
		}
		quota.Lifetime = max(1, int64(lifetime/time.Second))
	}
	return db.SetQuota(team, quota)
}
