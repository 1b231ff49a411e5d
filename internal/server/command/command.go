// Package command is paddockd's command line.
package command

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"paddock/internal/fault"
	"paddock/internal/guest"
	"paddock/internal/server/files"
	"paddock/internal/userenv"
)

// Main runs the binary under the name in args[0], and returns its exit code.
func Main(args []string) int {
	var err error
	switch filepath.Base(args[0]) {
	case guest.Name:
		err = guest.Main()
	case files.Name:
		err = files.Main(args[1:])
	default:
		root := newRoot()
		root.SetArgs(args[1:])
		err = root.Execute()
	}
	if err != nil {
		for line := range strings.SplitSeq(err.Error(), "\n") {
			fmt.Fprintln(os.Stderr, "paddockd:", fault.Escape(line))
		}
		if remedy := fault.Remedy(err); remedy != "" {
			fmt.Fprintln(os.Stderr, "  fix:", fault.Escape(remedy))
		}
	}
	return fault.Code(err)
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use: "paddockd", Short: "Serve sandboxes through E2B's API", Example: "  paddockd serve",
		SilenceErrors: true, SilenceUsage: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fault.New(err.Error(), fmt.Sprintf("see `%s --help`", cmd.CommandPath()))
	})
	root.PersistentFlags().String("state", "", "the `folder` of keys and sandboxes (default ~/.local/state/paddock/server)")
	root.AddCommand(newServe(), newKey(), newQuota())
	return root
}

// stateDir lies by default among paddock's own files, which no sandbox of the user's sees.
func stateDir(cmd *cobra.Command) (string, error) {
	if dir := cmd.Flag("state").Value.String(); dir != "" {
		return filepath.Abs(dir)
	}
	env, err := userenv.Current()
	return filepath.Join(env.StateDir(), "server"), err
}
