package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// addManuals adds a page for cmd and for each command below it.
func addManuals(files map[string][]byte, cmd *cobra.Command) error {
	var page bytes.Buffer
	zipped := gzip.NewWriter(&page)
	_, err := io.WriteString(zipped, manual(cmd))
	err = errors.Join(err, zipped.Close())
	files["share/man/man1/"+pageName(cmd)+".1.gz"] = page.Bytes()
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			err = errors.Join(err, addManuals(files, sub))
		}
	}
	return err
}

func pageName(cmd *cobra.Command) string { return strings.ReplaceAll(cmd.CommandPath(), " ", "-") }

// manual returns a command's help as roff. Cobra's own generator reads help as
// Markdown, which mangles globs, and leaves out the names of flags' values.
func manual(cmd *cobra.Command) string {
	var page strings.Builder
	add := func(format string, texts ...string) {
		var escaped []any
		for _, text := range texts {
			escaped = append(escaped, roff(text))
		}
		fmt.Fprintf(&page, format+"\n", escaped...)
	}
	add(`.TH %s 1 "" paddock "Paddock Manual"`, strings.ToUpper(pageName(cmd)))
	add(".SH NAME\n%s \\- %s", pageName(cmd), cmd.Short)
	if cmd.HasAvailableSubCommands() {
		add(".SH SYNOPSIS\n%s COMMAND", cmd.CommandPath())
	} else {
		add(".SH SYNOPSIS\n%s", cmd.UseLine())
	}
	if cmd.Long != "" {
		add(".SH DESCRIPTION\n%s", cmd.Long)
	}
	if cmd.HasAvailableSubCommands() {
		add(".SH COMMANDS")
	}
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			add(".TP\n.BR %s (1)\n%s", pageName(sub), sub.Short)
		}
	}
	cmd.InheritedFlags() // this adds them to its own
	if cmd.HasAvailableFlags() {
		add(".SH OPTIONS")
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		names := "--" + flag.Name
		if flag.Shorthand != "" {
			names = "-" + flag.Shorthand + ", " + names
		}
		if value, usage := pflag.UnquoteUsage(flag); !flag.Hidden {
			add(".TP\n\\fB%s\\fR \\fI%s\\fR\n%s", names, value, usage)
		}
	})
	if cmd.Example != "" {
		add(".SH EXAMPLES\n.nf\n%s\n.fi", cmd.Example)
	}
	if cmd.HasParent() {
		add(".SH SEE ALSO\n.BR %s (1)", pageName(cmd.Parent()))
	}
	return page.String()
}

// roff keeps text from being read as requests, and its dashes and quotes fit to paste.
func roff(text string) string {
	text = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "…", `\&...`, "\n.", "\n\\&.").Replace(text)
	if strings.HasPrefix(text, ".") {
		return `\&` + text
	}
	return text
}
