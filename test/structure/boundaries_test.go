package structure

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"paddock/internal/sandbox"
)

func TestTheDocsPrintWhatEachBoundaryLacks(t *testing.T) {
	const page, begin, end = top + "docs/boundaries.md", "<!-- lacks -->\n", "<!-- /lacks -->\n"
	var table strings.Builder
	table.WriteString("| Boundary | Lacks | Because, or so that |\n|---|---|---|\n")
	for _, kind := range sandbox.Walls() {
		for _, lack := range kind.Lacks {
			gap := ""
			if lack.Weakens {
				gap = "**Gap**: "
			}
			fmt.Fprintf(&table, "| `%s` | `%s` | %s%s |\n", kind.Name, lack.Ability, gap, lack.Effect)
		}
	}
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	before, rest, _ := strings.Cut(string(text), begin)
	printed, after, _ := strings.Cut(rest, end)
	if *update {
		if err := os.WriteFile(page, []byte(before+begin+table.String()+end+after), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if printed != table.String() {
		t.Error("the table in docs/boundaries.md is out of date; run `go test ./test/structure -update`")
	}
}
