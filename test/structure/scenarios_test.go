package structure

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// scenarios is the number of the last scenario in docs/testing.md.
const scenarios = 60

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// sourceFiles returns the text of each Go file, by its path from the top.
func sourceFiles(t *testing.T) map[string]string {
	t.Helper()
	files := map[string]string{}
	for _, dir := range []string{"bench", "cmd", "internal", "packaging", "test"} {
		err := filepath.WalkDir(top+dir, func(path string, _ fs.DirEntry, err error) error {
			if err == nil && strings.HasSuffix(path, ".go") {
				files[strings.TrimPrefix(path, top)] = read(t, path)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return files
}

func TestEveryScenarioHasATest(t *testing.T) {
	var suite strings.Builder
	for path, text := range sourceFiles(t) {
		if strings.HasPrefix(path, "test/conformance/") {
			suite.WriteString(text)
		}
	}
	documented := read(t, top+"docs/testing.md")
	for n := 1; n <= scenarios; n++ {
		if !regexp.MustCompile(fmt.Sprintf(`(?m)^func TestS%d\D`, n)).MatchString(suite.String()) {
			t.Errorf("test/conformance has no TestS%d…", n)
		}
		if !strings.Contains(documented, fmt.Sprintf("| S%d |", n)) {
			t.Errorf("docs/testing.md does not describe S%d", n)
		}
	}
}

// A skipped test looks like a passed one. What a test needs, test/setup.sh installs.
func TestNoTestIsSkipped(t *testing.T) {
	skip := regexp.MustCompile(`\b[tb]\.Skip(f|Now)?\(`)
	for path, text := range sourceFiles(t) {
		if strings.HasSuffix(path, "_test.go") && skip.MatchString(text) {
			t.Errorf("%s skips a test", path)
		}
	}
}

// `make test` must pass with Debian's packages alone. A machine that has also run
// `make test-rigs` would hide a slip.
func TestHeavyToolsStayBehindTheirTag(t *testing.T) {
	heavy := regexp.MustCompile(`\.(UseRigs|RigsTool)\(`)
	tagged := regexp.MustCompile(`(?m)^//go:build (\w+ && )?(rigs|audittable)( && \w+)?$`)
	for path, text := range sourceFiles(t) {
		if strings.HasSuffix(path, "_test.go") && heavy.MatchString(text) && !tagged.MatchString(text) {
			t.Errorf("%s uses a tool of `test/setup.sh rigs`, but lacks the build tag rigs", path)
		}
	}
}
