package cli

import (
	"io"
	"path/filepath"

	"github.com/spf13/cobra"

	"paddock/internal/config"
	"paddock/internal/fsutil"
	"paddock/internal/policy"
	"paddock/internal/policy/convert"
	"paddock/internal/userenv"
)

func init() { policyCommands = append(policyCommands, newPolicyImport) }

func newPolicyImport() *cobra.Command {
	var from string
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Convert a policy of srt, Claude Code or OpenShell",
		Long: "Convert a policy of srt, Claude Code or OpenShell, and print it. What cannot be said exactly\n" +
			"is narrowed, and named on stderr. FILE may be - for stdin.",
		Example: "  paddock policy import ~/.srt-settings.json > policy.json",
		Args:    takes(1, 1),
		RunE: does(func(cmd *cobra.Command, env userenv.Env, args []string) error {
			source, err := readImport(cmd.InOrStdin(), env, args[0])
			if err != nil {
				return err
			}
			result, err := convert.Import(source, convert.Format(from))
			if err != nil {
				return err
			}
			for _, note := range result.Notes {
				printLines(cmd.ErrOrStderr(), "paddock: warning: ", note.String())
			}
			_, err = cmd.OutOrStdout().Write(result.JSON())
			return err
		}),
	}
	cmd.Flags().StringVar(&from, "from", "", "the file's `FORMAT`: srt, claude or openshell (default: detected)")
	return cmd
}

func readImport(stdin io.Reader, env userenv.Env, path string) (source convert.Source, err error) {
	if path == "-" {
		source.Name = "stdin"
		source.Data, err = io.ReadAll(io.LimitReader(stdin, policy.MaxSize+1))
		return source, err
	}
	source.Name = path
	if !filepath.IsAbs(path) {
		path = filepath.Join(env.Dir, path)
	}
	source.UserSettings = fsutil.Resolve(filepath.Dir(path)) == fsutil.Resolve(filepath.Join(env.Home, ".claude"))
	source.Data, err = config.ReadFile(source.Name)
	return source, err
}
