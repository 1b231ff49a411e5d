package cli

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"paddock/internal/config"
	"paddock/internal/control"
	"paddock/internal/fault"
	"paddock/internal/policy"
	"paddock/internal/sandbox"
	"paddock/internal/userenv"
)

func init() { commands = append(commands, newAllow, newRevoke) }

// grantFlags are those of allow and revoke.
type grantFlags struct {
	in, lasts            string
	port                 int
	write, save, project bool
}

func (f *grantFlags) bind(cmd *cobra.Command, portUsage string) {
	cmd.Flags().StringVar(&f.in, "in", "", "the sandbox's `NAME` (default: this project's latest)")
	cmd.Flags().IntVarP(&f.port, "port", "p", 0, portUsage)
}

func newAllow() *cobra.Command {
	var f grantFlags
	cmd := &cobra.Command{
		Use:   "allow HOST|PATH|--port N",
		Short: "Give a running sandbox a host, a folder or a port",
		Long: "Give a running sandbox a host or a folder at once, or publish one of its ports.\n" +
			"A PATH has a slash in it, or is ~, . or ..; any other word is a HOST. No grant lifts a denial.",
		Example: "  paddock allow docs.example.com --for 10m\n  paddock allow ~/notes --write\n" +
			"  paddock allow --port 3000\n  paddock allow '*.example.org' --save --project",
		Args: takes(0, 1),
		RunE: does(func(cmd *cobra.Command, env userenv.Env, args []string) error {
			grant, err := f.grant(cmd, env, args)
			if err == nil {
				err = f.complete(cmd, env, &grant)
			}
			if err != nil {
				return err
			}
			target, err := f.findTarget(env)
			if err != nil {
				return err
			}
			said, err := f.allow(env, target, grant)
			tellGrant(cmd.ErrOrStderr(), said)
			return err
		}),
	}
	f.bind(cmd, "publish the sandbox's port `N` on this machine's loopback")
	cmd.Flags().StringVar(&f.lasts, "for", "", "take it back after `DURATION`, such as 10m")
	cmd.Flags().BoolVar(&f.write, "write", false, "allow writing PATH too")
	cmd.Flags().BoolVar(&f.save, "save", false, "also write it to your policy, for all projects; needs no running sandbox")
	cmd.Flags().BoolVar(&f.project, "project", false, "with --save: for this project only")
	return cmd
}

func newRevoke() *cobra.Command {
	var f grantFlags
	cmd := &cobra.Command{
		Use:   "revoke HOST|PATH|--port N",
		Short: "Take a host, a folder or a port from a running sandbox",
		Long:  "Take back a grant, or a host or port of the sandbox's policy, and cut its open connections.\nPolicy files are not changed.",
		Args:  takes(0, 1),
		RunE: does(func(cmd *cobra.Command, env userenv.Env, args []string) error {
			grant, err := f.grant(cmd, env, args)
			if err != nil {
				return err
			}
			target, err := findRunning(env, f.in)
			if err != nil {
				return fault.New(err.Error(), fault.Remedy(err)+"\nto drop a saved grant, edit the file that `paddock policy show` names for it")
			}
			notes, err := sandbox.Revoke(target, grant)
			if err == nil {
				what := strings.TrimPrefix(grant.String(), "reading ")
				tellGrant(cmd.ErrOrStderr(), append([]string{fmt.Sprintf("revoked %s in %s", what, target.Name)}, notes...))
			}
			return err
		}),
	}
	f.bind(cmd, "stop publishing port `N`")
	return cmd
}

func tellGrant(w io.Writer, lines []string) {
	for _, line := range lines {
		printLines(w, "paddock: ", line)
	}
}

// grant reads what is to be allowed or revoked.
func (f *grantFlags) grant(cmd *cobra.Command, env userenv.Env, args []string) (sandbox.Grant, error) {
	if err := control.Outside(env); err != nil {
		return sandbox.Grant{}, err
	}
	switch port := cmd.Flags().Changed("port"); {
	case cmd.Flags().Changed("in") && f.in == "":
		return sandbox.Grant{}, emptyName()
	case port == (len(args) == 1):
		return sandbox.Grant{}, fault.New("name one host, path or port", "usage: "+cmd.UseLine())
	case port && (f.port < 1 || f.port > 65535):
		return sandbox.Grant{}, fault.New(fmt.Sprintf("%d is not a port", f.port), "give one from 1 to 65535")
	case port:
		return sandbox.Grant{Port: f.port}, nil
	}
	word := args[0]
	if word != "" && (f.write || looksLikePath(word)) {
		if word == "~" || strings.HasPrefix(word, "~/") {
			word = env.Home + word[1:]
		} else if !filepath.IsAbs(word) {
			word = filepath.Join(env.Dir, word)
		}
		return sandbox.Grant{Path: filepath.Clean(word)}, nil
	}
	// What exists here never makes a word a path: a sandbox could make a link called as a host is.
	if _, err := os.Lstat(filepath.Join(env.Dir, word)); err == nil && word != "" && word != "localhost" && !strings.ContainsAny(word, ".:") {
		return sandbox.Grant{}, fault.New(fmt.Sprintf("%q could be a host or a path", word),
			fmt.Sprintf("write %s for the path, or %s for the host", fault.ShellWord("./"+word), fault.ShellWord(word+".")))
	}
	rule, err := policy.ParseHost(word, policy.Origin{})
	return sandbox.Grant{Host: rule.Text}, err
}

// looksLikePath leaves URLs and ranges to the parser of hosts.
func looksLikePath(word string) bool {
	first, _, slashed := strings.Cut(word, "/")
	_, notAddress := netip.ParseAddr(strings.TrimPrefix(first, "["))
	return word == "~" || word == "." || word == ".." || slashed && notAddress != nil && !strings.Contains(word, "://")
}

// complete adds what only allow takes, and refuses flags that do not go together.
func (f *grantFlags) complete(cmd *cobra.Command, env userenv.Env, grant *sandbox.Grant) (err error) {
	if cmd.Flags().Changed("for") {
		if grant.For, err = policy.ParseDuration(f.lasts); err != nil {
			return err
		}
	}
	switch grant.Write = f.write; {
	case f.save && grant.For > 0:
		return fault.New("a saved grant does not expire", "leave out --for or --save")
	case f.project && !f.save:
		return fault.New("--project says where --save writes", "add --save")
	case f.write && grant.Path == "":
		return fault.New("--write is for a path", "leave it out")
	case grant.Path == "":
		return nil
	}
	if _, err := os.Stat(grant.Path); err != nil {
		return fault.Wrap(errors.Unwrap(err), "cannot allow "+env.Tilde(grant.Path),
			"name a folder or file that exists; a host is written alone, with no slash and no --write")
	}
	return nil
}

// findTarget returns no sandbox, and no error, if --save can do without one.
func (f *grantFlags) findTarget(env userenv.Env) (*control.Record, error) {
	target, err := findRunning(env, f.in)
	if err == nil {
		return &target, nil
	}
	if f.in != "" {
		return nil, err
	}
	if f.save {
		return nil, nil //nolint:nilnil // see above
	}
	return nil, fault.New(err.Error(), fault.Remedy(err)+"; or add --save to allow it in later sandboxes")
}

// allow grants before it saves, so that what a sandbox refuses is not saved. It
// returns what was done, also if the rest failed.
func (f *grantFlags) allow(env userenv.Env, target *control.Record, grant sandbox.Grant) (said []string, err error) {
	project := sandbox.ProjectOf(env)
	if target != nil {
		notes, err := sandbox.Allow(*target, grant)
		if err != nil {
			return nil, err
		}
		line := fmt.Sprintf("allowed %s in %s", grant, target.Name)
		if grant.For > 0 {
			line += " for " + f.lasts
		}
		said, project = slices.Concat([]string{line}, notes), target.Project
	} else if err := sandbox.CheckGrant(env, grant); err != nil {
		return nil, err
	}
	if !f.save {
		return said, nil
	}
	saved, scope := config.Saved{Host: grant.Host, Path: grant.Path, Write: grant.Write, Port: grant.Port}, "all projects"
	if f.project {
		saved.Project, scope = project, env.Tilde(project)
	}
	file, err := config.Save(env, saved)
	if err != nil {
		return said, err
	}
	return append(said, fmt.Sprintf("saved %s for %s in %s", grant, scope, env.Tilde(file))), nil
}
