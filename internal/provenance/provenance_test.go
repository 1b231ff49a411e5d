package provenance

import (
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func TestStoredFormatsOpen(t *testing.T) {
	if got, want := readRuns("testdata/v1.runs"), []Run{{From: 1000, To: 2000}, {From: 5000, To: 6000}}; !reflect.DeepEqual(got, want) {
		t.Errorf("runs = %v, want %v", got, want)
	}
	if v, err := readVerdicts("testdata/v1.json"); err != nil || !v.Applied[Version{Path: "/p/.vscode/a", Sum: "abc"}.key()] {
		t.Errorf("verdicts = %v, %v", v, err)
	}
}

func written(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestNewerFormatsVouchForNothing(t *testing.T) {
	if runs := readRuns(written(t, "\n2 5 6.")); len(runs) != 1 || runs[0].From != 0 || runs[0].To != math.MaxInt64 {
		t.Errorf("runs = %v, want one that covers all time", runs)
	}
	if _, err := readVerdicts(written(t, `{"version": 2}`)); err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Errorf("err = %v", err)
	}
}

func TestMergingRunsForgetsNoMoment(t *testing.T) {
	old := Run{From: 1e18, To: 1e18 + 1}.line()
	path := written(t, Run{From: 1, To: 2}.line()+strings.Repeat(old, maxRuns/len(old)+1))
	if err := (Run{From: 2e18, To: 3e18}).appendTo(path); err != nil {
		t.Fatal(err)
	}
	runs := readRuns(path)
	if first, last := runs[0], runs[len(runs)-1]; first.From != 1 || first.To != 1e18+1 || last.To != 3e18 || len(runs) >= maxRuns/len(old) {
		t.Errorf("%d runs, from %v to %v", len(runs), first, last)
	}
}
