package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"paddock/integrations/pi"
	"paddock/internal/desktop"
	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/userenv"
)

func init() { commands = append(commands, newExtend) }

func newExtend() *cobra.Command {
	var undo bool
	cmd := &cobra.Command{
		Use:   "extend pi",
		Short: "Keep Pi on the host, and send its tools to a sandbox",
		Long: "Install the extension that runs Pi's tools and ! commands in one sandbox, so that Pi's keys\n" +
			"never enter it. Run this again after upgrading or moving paddock.",
		Args:      takes(1, 1),
		ValidArgs: []string{"pi"},
		RunE: does(func(cmd *cobra.Command, env userenv.Env, args []string) error {
			switch {
			case args[0] != "pi":
				return fault.New(fmt.Sprintf("there is no extension for %q", args[0]), "use `paddock extend pi`, or sandbox the whole agent with `paddock run`")
			case desktop.Confined(env):
				return fault.New("this is a sandbox, and an extension is installed from outside one", "ask the user to run it")
			}
			said, err := extendPi(env, undo)
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), said)
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&undo, "undo", false, "remove the extension")
	return cmd
}

func extendPi(env userenv.Env, undo bool) (string, error) {
	home := cmp.Or(env.Get("PI_CODING_AGENT_DIR"), "~/.pi/agent")
	if rest, ok := strings.CutPrefix(home, "~/"); ok {
		home = filepath.Join(env.Home, rest)
	}
	dir := filepath.Join(home, "extensions", "paddock")
	self, err := desktop.StableBinary(env)
	if err != nil {
		return "", err
	}
	files, err := pi.Files(self)
	if err != nil {
		return "", err
	}
	failed := func(err error) (string, error) {
		return "", fault.Wrap(err, "cannot change "+env.Tilde(dir), "check that it is a folder of yours")
	}
	if undo {
		for name := range files {
			if err := os.Remove(filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return failed(err)
			}
		}
		_ = os.Remove(dir) // it stays if the user has put something there
		return "Pi's tools run on the host again.", nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return failed(err)
	}
	// The entry goes first: Pi refuses to start with half an extension, and would
	// run its tools on the host with none.
	for _, name := range slices.Concat([]string{pi.Entry}, slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(n string) bool { return n == pi.Entry })) {
		if err := fsutil.WriteAtomic(filepath.Join(dir, name), files[name], 0o600); err != nil {
			return failed(err)
		}
	}
	return "Installed " + env.Tilde(dir) + ". From its next start, Pi's tools run in a sandbox.", nil
}
