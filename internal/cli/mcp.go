package cli

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"paddock/internal/desktop"
	"paddock/internal/userenv"
)

func bindAcceptMCP(cmd *cobra.Command, accept *bool) {
	cmd.Flags().BoolVar(accept, "accept-mcp", false, "grant each agent what its MCP servers need, without asking")
}

func canAsk() bool {
	return term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd()))
}

// offerMCP says what each MCP server lacks, and grants it if the user agrees.
func offerMCP(w io.Writer, env userenv.Env, acceptAll, mayAsk bool) error {
	offers, problems := desktop.Offers(env)
	for _, problem := range problems {
		printLines(os.Stderr, "paddock: ", fmt.Sprintf("%s grants nothing, and is left untouched: %v", env.Tilde(problem.Path), problem.Err))
	}
	answers := bufio.NewScanner(os.Stdin)
	for _, offer := range offers {
		needs := offer.Needs(env)
		if needs == "" {
			continue
		}
		printLines(w, "", fmt.Sprintf("%s's MCP server %q needs %s.", offer.Agent, offer.Name, needs))
		accepted := acceptAll
		if !accepted && mayAsk && canAsk() {
			fmt.Fprintf(w, "Grant that to all of %s's sandboxes? [y/N] ", offer.Agent)
			accepted = answers.Scan() && strings.HasPrefix(strings.ToLower(answers.Text()), "y")
		}
		if !accepted {
			fmt.Fprintln(w, "  not granted; to grant it: paddock doctor --accept-mcp")
			continue
		}
		if err := offer.Accept(env); err != nil {
			return err
		}
		printLines(w, "  ", "saved in "+env.Tilde(env.ConfigDir())+"/"+offer.Agent+".json")
	}
	return nil
}
