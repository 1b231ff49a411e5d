package structure

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestEachControlIsMappedToTestsThatExist(t *testing.T) {
	page, sources := read(t, top+"docs/controls.md"), sourceFiles(t)
	all := strings.Join(slices.Collect(maps.Values(sources)), "\n")
	controls := regexp.MustCompile(`"((?:OWASP|NIST) [^"]+)"`).FindAllStringSubmatch(sources["internal/audit/checks.go"], -1)
	if len(controls) == 0 {
		t.Fatal("the audit names no control")
	}
	for _, control := range controls {
		_, section, _ := strings.Cut(page, "\n## "+control[1]+"\n")
		section, _, _ = strings.Cut(section, "\n## ")
		tests := regexp.MustCompile("`(Test\\w+)`").FindAllStringSubmatch(section, -1)
		if len(tests) == 0 {
			t.Errorf("docs/controls.md names no test for %s", control[1])
		}
		for _, test := range tests {
			if !strings.Contains(all, "\nfunc "+test[1]+"(") {
				t.Errorf("docs/controls.md names %s, which does not exist", test[1])
			}
		}
	}
}
