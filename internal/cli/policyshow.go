package cli

import (
	"bufio"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"paddock/internal/config"
	"paddock/internal/fault"
	"paddock/internal/policy"
	"paddock/internal/sandbox"
	"paddock/internal/userenv"
)

func newPolicyShow() *cobra.Command {
	var options sandbox.Options
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "show [COMMAND]",
		Short:   "Print each rule that a run here would have, with the file it came from",
		Example: "  paddock policy show claude",
		Args:    takes(0, 1),
		RunE: does(func(cmd *cobra.Command, env userenv.Env, args []string) error {
			options.Env, options.Command = env, args
			loaded, err := sandbox.LoadPolicy(options)
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(cmd.OutOrStdout(), reportPolicy(loaded))
			}
			for _, notice := range append(loaded.Notices(), loaded.Advice()...) {
				printLines(cmd.ErrOrStderr(), "paddock: ", notice)
			}
			return printPolicy(cmd.OutOrStdout(), loaded)
		}),
	}
	bindPolicyFlags(cmd, &options.PolicyOptions)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// printPolicy puts each rule on a line of its own, so that grep finds its origin.
func printPolicy(w io.Writer, loaded *config.Loaded) error {
	const widest = 44
	entries := loaded.Policy.Entries()
	keyWidth, valueWidth := 0, 0
	for _, entry := range entries {
		keyWidth, valueWidth = max(keyWidth, len(entry.Key)), min(max(valueWidth, len(entry.Value)), widest)
	}
	out := bufio.NewWriter(w)
	for _, entry := range entries {
		_, _ = fmt.Fprintln(out, fault.Escape(fmt.Sprintf("%-*s  %-*s  %s", keyWidth, entry.Key, valueWidth, entry.Value, entry.Origin)))
	}
	for _, skip := range loaded.Skipped {
		_, _ = fmt.Fprintln(out, fault.Escape(fmt.Sprintf("skipped: %s (%s): %s", skip.Entry, skip.Origin, skip.Why)))
	}
	return out.Flush()
}

type policyReport struct {
	Files   []policyFile `json:"files"`
	Rules   []policyRule `json:"rules"`
	Skipped []policyRule `json:"skipped"`
}

type policyFile struct {
	Path      string `json:"path"`
	Layer     string `json:"layer"`
	Untrusted bool   `json:"untrusted,omitempty"`
}

type policyRule struct {
	Key   string `json:"key"`
	Value string `json:"value"`
	Layer string `json:"layer"`
	File  string `json:"file"`
	Line  int    `json:"line,omitempty"`
	Why   string `json:"why,omitempty"`
}

func reportPolicy(loaded *config.Loaded) policyReport {
	rule := func(e policy.Entry, why policy.SkipReason) policyRule {
		return policyRule{e.Key, e.Value, e.Origin.Layer.String(), e.Origin.File, e.Origin.Line, string(why)}
	}
	shown := policyReport{Files: policyFiles(loaded), Rules: []policyRule{}, Skipped: []policyRule{}}
	for _, entry := range loaded.Policy.Entries() {
		shown.Rules = append(shown.Rules, rule(entry, ""))
	}
	for _, skip := range loaded.Skipped {
		shown.Skipped = append(shown.Skipped, rule(skip.Entry, skip.Why))
	}
	return shown
}

func policyFiles(loaded *config.Loaded) []policyFile {
	files := []policyFile{}
	for _, file := range loaded.Files {
		files = append(files, policyFile{file.Path, file.Layer.String(), file.Untrusted})
	}
	return files
}
