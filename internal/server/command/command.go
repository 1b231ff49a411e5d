// Package command is paddockd's command line.
package command

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"paddock/internal/boundary/container"
	"paddock/internal/boundary/gvisor"
	"paddock/internal/boundary/vm"
	"paddock/internal/fault"
	"paddock/internal/guest"
	"paddock/internal/release"
	"paddock/internal/server/files"
	"paddock/internal/server/kubernetes/pod"
	"paddock/internal/userenv"
)

// Main runs the binary under the name in args[0], and returns its exit code.
func Main(args []string) int {
	var err error
	switch filepath.Base(args[0]) {
	case guest.Name:
		err = guest.Main()
	case container.GuestName:
		err = container.Guest()
	case container.KeeperName:
		err = container.Keeper(args[1:])
	case gvisor.GuestName:
		err = gvisor.Guest()
	case vm.GuestName:
		err = vm.Guest()
	case vm.KeeperName:
		err = vm.Keep(args[1:])
	case files.Name:
		err = files.Main(args[1:])
	default:
		if len(args) > 1 && args[1] == pod.Name {
			err = pod.Main(args[2:])
			break
		}
		root := Root()
		root.SetArgs(args[1:])
		err = root.Execute()
	}
	if _, silent := errors.AsType[fault.Exit](err); err != nil && !silent {
		for line := range strings.SplitSeq(err.Error(), "\n") {
			fmt.Fprintln(os.Stderr, "paddockd:", fault.Escape(line))
		}
		if remedy := fault.Remedy(err); remedy != "" {
			fmt.Fprintln(os.Stderr, "  fix:", fault.Escape(remedy))
		}
	}
	return fault.Code(err)
}

// Root returns the tree of commands.
func Root() *cobra.Command {
	root := &cobra.Command{
		Use: "paddockd", Short: "Serve sandboxes through E2B's API", Version: release.Version(),
		Long: "Paddockd serves sandboxes to programs that use E2B's SDK, and to `paddock run --boundary remote`.\n" +
			"It runs as an ordinary user, and keeps keys and sandboxes in one folder.",
		Example:       "  paddockd serve\n  paddockd key add blue --max-running 20",
		SilenceErrors: true, SilenceUsage: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fault.New(err.Error(), fmt.Sprintf("see `%s --help`", cmd.CommandPath()))
	})
	root.PersistentFlags().String("state", "", "the `folder` of keys and sandboxes (default ~/.local/state/paddock/server)")
	root.AddCommand(newServe(), newKey(), newQuota())
	explainArguments(root)
	return root
}

// explainArguments adds the usage to each complaint about a command's arguments.
func explainArguments(cmd *cobra.Command) {
	if check := cmd.Args; check != nil {
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			if err := check(cmd, args); err != nil {
				return fault.New(err.Error(), "usage: "+cmd.UseLine())
			}
			return nil
		}
	}
	for _, sub := range cmd.Commands() {
		explainArguments(sub)
	}
}

// stateDir lies by default among paddock's own files, which no sandbox of the user's sees.
func stateDir(cmd *cobra.Command) (string, error) {
	if dir := cmd.Flag("state").Value.String(); dir != "" {
		return filepath.Abs(dir)
	}
	env, err := userenv.Current()
	return filepath.Join(env.StateDir(), "server"), err
}
