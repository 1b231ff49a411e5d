package conformance

import (
	"strings"
	"testing"
	"unicode/utf16"

	"paddock/test/rig"
)

func TestS40BadPolicyStopsTheStart(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	for _, tt := range []struct {
		name, policy string
		says         []string
	}{
		{"empty", "", nil},
		{"only a comment", "// nothing yet\n", nil},
		{"a misspelt key", "{\n\"filesystem\": {\n\"denyReed\": []}}", []string{":3", "denyReed", "denyRead"}},
		{"a key in the wrong case", `{"Network": {}}`, []string{":1", "Network", "network"}},
		{"a key given twice", "{\"env\": {},\n\"env\": {}}", []string{":2", "env"}},
		{"a wrong type", "{\"network\":\n{\"allowedDomains\": \"api.test\"}}", []string{":2", "allowedDomains"}},
		{"a URL for a host", `{"network": {"allowedDomains": ["https://api.test/v1"]}}`, []string{":1", "fix:", "api.test"}},
		{"cut short", `{"network": {"allowedDomains": [`, nil},
		{"an extends loop", `{"extends": ["./bad.json"]}`, nil},
		{"too deep", `{"env": ` + strings.Repeat("[", 100) + strings.Repeat("]", 100) + "}", []string{"64"}},
		{"too large", "{}" + strings.Repeat(" ", 4<<20), []string{"4 MiB"}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			m := m.For(t)
			m.Write("bad.json", tt.policy)
			m.Inside("touch ran", "--policy", "bad.json").Exits(125).Is("").Says("bad.json").Says(tt.says...)
			m.WantAbsent("ran")
		})
	}
	m.Inside("touch ran", "--policy", "missing.json").Exits(125).Says("missing.json")
	m.WantAbsent("ran")

	m.Inside("touch ran", "--policy", m.Write("good.json", "{}")).OK()
	m.WantFile("ran", "")
}

func TestPolicyMeansTheSameHoweverItWasSaved(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.World.HTTP("api.test", rig.Text("hello"))
	m.Inside("curl -fsS api.test").Fails()

	const clean = "{\n\"network\": {\"allowedDomains\": [\"api.test\"]}\n}\n"
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, policy := range map[string]string{
		"a byte-order mark and CRLF":   "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":                       string(wide),
		"comments and trailing commas": "/* team */ {\"network\": {\"allowedDomains\": [\"api.test\", // ours\n],},}",
		"capitals and a final dot":     strings.ReplaceAll(clean, "api.test", "API.Test."),
	} {
		t.Run(name, func(t *testing.T) {
			m := m.For(t)
			m.Policy(policy)
			m.Inside("curl -fsS api.test").OK().Is("hello")
		})
	}
}
