package policy

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestParsePath(t *testing.T) {
	tests := []struct {
		text, want string
		glob       bool
	}{
		{"~", "/home/u", false}, {"~/out/**", "/home/u/out", false}, {"./a/../b/", "/home/u/p/b", false}, {"/**", "/", false},
		{"$DATA/x", "/srv/data/x", false}, {"${DATA}x", "/srv/datax", false}, {"$ODD", "/a[1]*", false},
		{`a\*\$DATA`, "/home/u/p/a*$DATA", false}, {"cost$", "/home/u/p/cost$", false},
		{"**/*.pem", "/home/u/p/**/*.pem", true}, {"$ODD/*", `/a\[1\]\*/*`, true},
	}
	for _, tt := range tests {
		if got, err := ParsePath(tt.text, testVars, Origin{}); err != nil || got.Path != tt.want || got.Glob != tt.glob {
			t.Errorf("ParsePath(%q) = %+v, %v", tt.text, got, err)
		}
	}
	for _, text := range []string{"", "~root/x", "a[", "${DATA", `a\`, "a\x00"} {
		if _, err := ParsePath(text, testVars, Origin{}); err == nil {
			t.Errorf("ParsePath(%q) gives no error", text)
		}
	}
	// Taken as empty, "$EMPTY/" would be the whole disk.
	for _, text := range []string{"$MISSING/x", "$EMPTY/"} {
		if _, err := ParsePath(text, testVars, Origin{}); !errors.Is(err, ErrUnset) {
			t.Errorf("ParsePath(%q): %v", text, err)
		}
	}
}

func TestCoversAgreesWithARegularExpression(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`(/(a|b|\*|a\*|\?|\*\*)){1,4}`).Draw(t, "pattern")
		file := rapid.StringMatching(`(/(a|b|ab)){1,5}`).Draw(t, "file")
		rule, err := ParsePath(text, testVars, Origin{})
		if err != nil {
			t.Fatal(err)
		}
		model := strings.NewReplacer("/**", "(/[^/]+)*", "*", "[^/]*", "?", "[^/]").Replace(text)
		if want := regexp.MustCompile("^" + model + "(/.*)?$").MatchString(file); rule.Covers(file) != want {
			t.Fatalf("Covers = %v", !want)
		}
	})
}

func FuzzQuotePath(f *testing.F) {
	for _, seed := range []string{"plain", "a[1]{x,y}*?", `$HOME\${x}`, "**", "two words"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		want := LiteralPath("/"+name, Origin{})
		if got, err := ParsePath(want.Text, testVars, Origin{}); err == nil && got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}
