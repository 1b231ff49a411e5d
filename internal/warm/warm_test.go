package warm

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestItIsInitialisedEarly(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	deps := strings.Fields(string(out))
	if err != nil || !slices.Contains(deps, "os/signal") {
		t.Fatalf("go list: %v\n%s", err, out)
	}
	if slices.Contains(deps, "unicode") {
		t.Error("an import needs package unicode, so the slow packages now come first, and nothing is done ahead")
	}
}
