// Package cli is paddock's command line: flags in, text out.
package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"paddock/internal/fault"
	"paddock/internal/release"
	"paddock/internal/userenv"
)

// action is a command's work, given the user and the arguments.
type action func(cmd *cobra.Command, env userenv.Env, args []string) error

var (
	// commands makes the top-level commands. Each command's file adds its own.
	commands []func() *cobra.Command
	// roles are what the binary does when it is started under another name.
	roles = map[string]func(args []string) error{}
)

// Main runs the binary under the name in args[0], and returns its exit code.
func Main(args []string) int {
	var err error
	if role, ok := roles[filepath.Base(args[0])]; ok {
		err = role(args[1:])
	} else {
		root := rootFor(args[1:])
		root.SetArgs(args[1:])
		if err = root.Execute(); err != nil && len(args) > 1 {
			err = hintRun(root, args[1], err)
		}
	}
	report(os.Stderr, err)
	return fault.Code(err)
}

// hintRun adds the remedy for `paddock claude`, where `run` was left out.
func hintRun(root *cobra.Command, word string, err error) error {
	if _, _, unknown := root.Find([]string{word}); unknown == nil {
		return err
	}
	if _, missing := exec.LookPath(word); missing != nil {
		return err
	}
	return fault.New(fmt.Sprintf("paddock has no command %q", word), "to run it in a sandbox: paddock run "+fault.ShellWord(word))
}

// Root returns the tree of commands.
func Root() *cobra.Command { return rootOf(commands...) }

// rootFor leaves the other commands out for those that wrap single tool calls.
func rootFor(args []string) *cobra.Command {
	if len(args) > 0 {
		if only, ok := map[string]func() *cobra.Command{"run": newRun, "exec": newExec, "shim": newShim}[args[0]]; ok {
			root := rootOf(only)
			root.CompletionOptions.DisableDefaultCmd = true
			return root
		}
	}
	return Root()
}

func rootOf(commands ...func() *cobra.Command) *cobra.Command {
	root := &cobra.Command{
		Use:           "paddock",
		Short:         "Run AI coding agents inside a boundary",
		Long:          "Paddock bounds what a command can read, write, run and reach, and which credentials it holds.",
		Example:       "  cd project && paddock run claude",
		Version:       release.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fault.New(err.Error(), fmt.Sprintf("see `%s --help`", cmd.CommandPath()))
	})
	for _, command := range commands {
		root.AddCommand(command())
	}
	return root
}

// does adapts an action to cobra's RunE.
func does(act action) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		env, err := userenv.Current()
		if err != nil {
			return err
		}
		return act(cmd, env, args)
	}
}

// group returns a command that only holds others, and refuses an unknown one.
func group(use, short string, members ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short}
	cmd.AddCommand(members...)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		var names []string
		for _, member := range members {
			names = append(names, member.Name())
		}
		return fault.New(fmt.Sprintf("`%s` has no command %q", cmd.CommandPath(), args[0]),
			"use one of: "+strings.Join(names, ", "))
	}
	return cmd
}

// takes admits from least to most arguments; a negative most is any number.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		usage := "usage: " + cmd.UseLine()
		switch {
		case len(args) < least:
			return fault.New("an argument is missing", usage)
		case most >= 0 && len(args) > most:
			return fault.New(fmt.Sprintf("unexpected argument %q", args[most]), usage)
		}
		return nil
	}
}

// printJSON writes a report for --json.
func printJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// report prints each failure in err with its remedy.
func report(w io.Writer, err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, each := range joined.Unwrap() {
			report(w, each)
		}
		return
	}
	if _, silent := errors.AsType[fault.Exit](err); err == nil || silent {
		return
	}
	printLines(w, "paddock: ", err.Error())
	if remedy := fault.Remedy(err); remedy != "" {
		printLines(w, "  fix: ", remedy)
	}
}

// printLines indents all lines but the first, so that no text can pass for a
// message of its own.
func printLines(w io.Writer, prefix, unsafeText string) {
	for line := range strings.SplitSeq(strings.TrimRight(unsafeText, "\n"), "\n") {
		fmt.Fprintln(w, prefix+fault.Escape(strings.ReplaceAll(line, "\t", "  ")))
		prefix = strings.Repeat(" ", len(prefix))
	}
}
