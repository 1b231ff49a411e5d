package policy

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"paddock/internal/fault"
)

func everyKey(t testing.TB) string {
	t.Helper()
	data, err := os.ReadFile("testdata/every-key.json")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// A key that parsed and was then dropped by Merge or Entries would be silently ignored.
func TestEveryKeyReachesThePolicy(t *testing.T) {
	p, skipped := Merge(document(t, LayerUser, everyKey(t)))
	for _, section := range keyTable().members {
		for _, member := range section.members {
			key := section.name + "." + member.name
			if !slices.ContainsFunc(p.Entries(), func(e Entry) bool { return e.Key == key }) {
				t.Errorf("%s is not in the merged policy", key)
			}
		}
	}
	limits := p.Limits
	if limits.Memory.Value != 4<<30 || limits.Time.Value != 8*time.Hour || p.Secrets["GITHUB_TOKEN"].For != time.Hour || skipped != nil {
		t.Errorf("limits %+v, secrets %+v, skipped %v", limits, p.Secrets, skipped)
	}
	if got := p.DecideHost("gist.github.com", 443).Origin.String(); got != "user.json:16" {
		t.Errorf("origin = %s", got)
	}
}

func TestOtherSpellingsMeanTheSame(t *testing.T) {
	clean := everyKey(t)
	utf16 := func(order unicode.Endianness, mark unicode.BOMPolicy) string {
		text, _ := unicode.UTF16(order, mark).NewEncoder().String(clean)
		return text
	}
	for name, text := range map[string]string{
		"byte-order mark":         "\ufeff" + clean,
		"CRLF":                    strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":                      strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16":                  utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16, big-endian":      utf16(unicode.BigEndian, unicode.UseBOM),
		"UTF-16 with no mark":     utf16(unicode.LittleEndian, unicode.IgnoreBOM),
		"a comment at the end":    clean + `// "{[`,
		"Latin-1 in a comment":    strings.Replace(clean, "Each", "\xe9", 1),
		"capitals and final dots": strings.NewReplacer("docs.example.com", "DOCS.Example.com.", "db.corp:", "DB.corp.:").Replace(clean),
	} {
		if diff := cmp.Diff(document(t, LayerUser, clean).Rules.Entries(), document(t, LayerUser, text).Rules.Entries()); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestErrorsNameTheLineAndTheFix(t *testing.T) {
	tests := []struct{ text, cause, remedy string }{
		{"", "f.json is empty", "{}"},
		{"// nothing", "f.json is empty", "{}"},
		{"[]", "f.json:1: this is a list", "{ and }"},
		{"{\n\"env\": {}\n\"limits\": {}}", "f.json:3: not valid JSON", "commas"},
		{`{"env": {`, "ends too soon", "close"},
		{"{} {}", "f.json:1: not valid JSON", "column"},
		{"{\n/* open", "f.json:2: this comment never ends", "*/"},
		{"{\"filesystem\": {\n\"denyReed\": []}}", `f.json:2: filesystem: unknown key "denyReed"`, `"denyRead"`},
		{`{"Network": {}}`, `unknown key "Network"`, `case-sensitive: write "network"`},
		{`{"allowedDomains": []}`, "unknown key", `it belongs in "network"`},
		{"{\"env\": {},\n\"env\": {}}", `f.json:2: duplicate key "env"`, "join"},
		{`{"network": {"allowedDomains": "a.test"}}`, "expected a list, found a string", `write ["a.test"]`},
		{`{"network": {"defaults": "false"}}`, "expected true or false", "without quotes"},
		{`{"network": null}`, "found null", "write it like"},
		{"{\"network\": {\"allowedDomains\": [\n\"https://A.test:8/x\"]}}", "f.json:2: network.allowedDomains: \"https://A.test:8/x\" is a URL", `"a.test:8"`},
		{`{"network": {"allowedDomains": ["a.test/x"]}}`, "is a URL", `"a.test"`},
		{`{"network": {"allowedDomains": ["*"]}}`, "cannot be listed", "unlisted"},
		{`{"network": {"allowedDomains": ["a.*.test"]}}`, "first label", "*.example.com"},
		{`{"network": {"allowedDomains": ["a.test:0"]}}`, "no valid port", "65535"},
		{`{"network": {"unlisted": "yes"}}`, "not one of its values", `"ask"`},
		{`{"network": {"publishPorts": [1.5]}}`, "whole number", "65535"},
		{`{"network": {"rules": [{"allow": []}]}}`, `no "host"`, "add one"},
		{`{"network": {"rules": [{"host": "a.test"}]}}`, "limits nothing", "allowedDomains"},
		{`{"network": {"rules": [{"host": "a.test", "deny": ["/x"]}]}}`, "not a method and a path", "GET /repos/**"},
		{`{"network": {"rules": [{"host": "a.test", "deny": ["GET /x?y"]}]}}`, "has a query", "path alone"},
		{`{"filesystem": {"denyRead": ["$MISSING/x"]}}`, "needs $MISSING", "set MISSING"},
		{`{"process": {"allowExec": ["$MISSING/x"]}}`, "needs $MISSING", "set MISSING"},
		{"{\"filesystem\": {\"denyRead\": [\"caf\xe9\"]}}", "not UTF-8", "UTF-8"},
		{`{"env": {"set": {"A": 1}}}`, "env.set.A: expected a string", `"1"`},
		{`{"secrets": {"A": {"from": "env:A"}}}`, `no "hosts"`, "hosts"},
		{`{"limits": {"memory": 512}}`, "not a size", "512M"},
		{`{"limits": {"time": "10"}}`, "not a duration", "10m"},
		{`{"limits": {"cpus": 0}}`, "processors", "0.5"},
		{`{"image": "--privileged"}`, "not the name of an image", "debian:12"},
		{`{"process": {"user": "a ALL"}}`, "not the name of an account", "paddock-agent"},
		{`{"process": {"user": "1000"}}`, "not the name of an account", "not a number"},
		{`{"version": 2}`, "reads version 1", "upgrade"},
		{`{"env": ` + strings.Repeat("[", MaxDepth), "more than 64 levels", "brackets"},
		{"{}" + strings.Repeat(" ", MaxSize), "larger than 4 MiB", "shorten"},
	}
	for _, tt := range tests {
		_, err := Parse("f.json", []byte(tt.text), LayerUser, testVars)
		if err == nil || !strings.Contains(err.Error(), tt.cause) || !strings.Contains(fault.Remedy(err), tt.remedy) {
			t.Errorf("%.80q: got %v, fix %q; want %q, fix %q", tt.text, err, fault.Remedy(err), tt.cause, tt.remedy)
		}
	}
}

func TestErrorsDoNotRepeatASecret(t *testing.T) {
	for _, text := range []string{
		`{"secrets": {"A": {"from": "hunter2"}}}`, `{"env": {"pass": ["A=hunter2"]}}`, `{"network": {"allowedDomains": ["https://u:hunter2@a.test/"]}}`,
	} {
		if _, err := Parse("f.json", []byte(text), LayerUser, testVars); err == nil || strings.Contains(fmt.Sprint(err, fault.Remedy(err)), "hunter2") {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestAnUnsetVariableSkipsAnAllowRule(t *testing.T) {
	p, skipped := Merge(document(t, LayerUser, `{"network": {"allowUnixSockets": ["$MISSING", "$DATA/s"]}}`))
	if len(p.Network.AllowUnixSockets) != 1 || len(skipped) != 1 || skipped[0].Why != SkipUnset {
		t.Errorf("sockets %v, skipped %v", p.Network.AllowUnixSockets, skipped)
	}
}

func TestADenialInBracketsIsAlsoAName(t *testing.T) {
	denied := document(t, LayerUser, `{"filesystem": {"denyRead": ["app/[id]"]}}`).Rules.Filesystem.DenyRead
	for _, file := range []string{"/home/u/p/app/[id]/x", "/home/u/p/app/i"} {
		if !slices.ContainsFunc(denied, func(rule PathRule) bool { return rule.Covers(file) }) {
			t.Errorf("%s is not covered", file)
		}
	}
}

func TestUnits(t *testing.T) {
	for text, want := range map[string]int64{"512M": 512 << 20, "1.5GiB": 3 << 29, "4 gb": 4 << 30, "2048k": 2 << 20, "1048576": 1 << 20, "4X": 0, "G": 0, "-1G": 0, "4GG": 0} {
		if got, _ := ParseSize(text); got != want {
			t.Errorf("ParseSize(%q) = %d", text, got)
		}
	}
	for text, want := range map[string]time.Duration{"1h30m": 90 * time.Minute, "2d": 48 * time.Hour, "0s": 0, "-1s": 0, "d": 0} {
		if got, _ := ParseDuration(text); got != want {
			t.Errorf("ParseDuration(%q) = %v", text, got)
		}
	}
}

func TestTheCommittedSchemaIsCurrent(t *testing.T) {
	committed, err := os.ReadFile("../../docs/policy.schema.json")
	if want, _ := Schema(); err != nil || string(committed) != string(want) {
		t.Errorf("run `go run ./cmd/paddock policy schema > docs/policy.schema.json` (%v)", err)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{everyKey(f), "\xff\xfe{\x00}\x00", `{"a\`, "/*/", `{"limits": {"pids": 1e999}}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		doc, err := Parse("f.json", data, LayerProject, testVars)
		if err != nil {
			if !strings.Contains(err.Error(), "f.json") || fault.Remedy(err) == "" {
				t.Errorf("no file or no remedy: %v", err)
			}
			return
		}
		doc.Untrusted = true
		if p, _ := Merge(doc); len(openings(p).Entries()) > 0 {
			t.Errorf("an untrusted file opened %v", openings(p).Entries())
		}
	})
}
