package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestManualKeepsHelpAsText(t *testing.T) {
	cmd := &cobra.Command{Use: "tool", Short: "Do it", Long: ".env files\n.git too, and a\\b"}
	cmd.Flags().StringP("hide", "x", "", "hide a `PATH`, such as **/*.pem")
	page := manual(cmd)
	for _, want := range []string{"\n\\&.env files\n\\&.git too, and a\\eb\n", `\fB\-x, \-\-hide\fR \fIPATH\fR`, "**/*.pem"} {
		if !strings.Contains(page, want) {
			t.Errorf("want %q in\n%s", want, page)
		}
	}
}
