package claudebox

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"paddock/internal/keyfile"
	"paddock/internal/userenv"
)

const users = `{
    "zeta": 1.50,
    "sandbox": {
        "enabled": false,
        "network": {"allowedDomains": ["docs.example.com"]}
    },
    "alpha": {}
}
`

func fill(t *testing.T, text string, options Options) ([]byte, keyfile.Tree) {
	t.Helper()
	filled, err := Fill([]byte(text), options)
	if err != nil {
		t.Fatal(err)
	}
	tree, err := keyfile.JSON.Parse(filled)
	if err != nil {
		t.Fatal(err)
	}
	return filled, tree
}

func TestFillOffersBothModes(t *testing.T) {
	for options, want := range map[Options][3]any{
		{}:                {false, nil, nil},
		{AutoAllow: true}: {true, nil, nil},
		{Strict: true}:    {false, false, true},
	} {
		_, tree := fill(t, "", options)
		var got [3]any
		for i, key := range []string{"autoAllowBashIfSandboxed", "allowUnsandboxedCommands", "failIfUnavailable"} {
			got[i], _ = tree.Get("sandbox", key)
		}
		enabled, _ := tree.Get("sandbox", "enabled")
		if got != want || enabled != true {
			t.Errorf("%+v gave %v, enabled %v", options, got, enabled)
		}
		if !slices.Contains(entries(tree, "network", "allowedDomains"), "github.com") ||
			!slices.Contains(entries(tree, "filesystem", "denyRead"), "~/.ssh") ||
			!slices.Contains(entries(tree, "filesystem", "denyRead"), "~/.codex") {
			t.Errorf("defaults are missing from %v", tree)
		}
	}
}

func TestFillKeepsTheUsersValuesAndUnfillRestoresThem(t *testing.T) {
	filled, _ := fill(t, users, Options{Strict: true})
	kept, _, _ := strings.Cut(users, "\n    },")
	if !bytes.HasPrefix(filled, []byte(kept+",\n        \"autoAllow")) || !bytes.HasSuffix(filled, []byte("\"alpha\": {}\n}\n")) {
		t.Errorf("filled:\n%s", filled)
	}
	if again, _ := fill(t, string(filled), Options{Strict: true}); !bytes.Equal(again, filled) {
		t.Errorf("a second Fill gave:\n%s", again)
	}
	later := strings.NewReplacer("1.50", "2")
	undone, err := Unfill([]byte(later.Replace(string(filled))), []byte(users), filled)
	if err != nil || string(undone) != later.Replace(users) {
		t.Errorf("Unfill gave %v:\n%s", err, undone)
	}
}

func TestFillLeavesOddSettingsAlone(t *testing.T) {
	if filled, _ := fill(t, `{"sandbox": false}`, Options{}); string(filled) != `{"sandbox": false}` {
		t.Errorf("filled %s", filled)
	}
	for _, text := range []string{`{"a":`, `[]`} {
		if _, err := Fill([]byte(text), Options{}); err == nil {
			t.Errorf("%s was accepted", text)
		}
	}
}

func TestLayerHoldsOnlyWhatTheUserAdded(t *testing.T) {
	env := userenv.Env{Home: "/home/u", Dir: "/work"}
	_, tree := fill(t, "", Options{})
	if text, notices := Layer(env, tree); text != nil || notices != nil {
		t.Errorf("the defaults gave %s, %q", text, notices)
	}
	tree, _ = keyfile.JSON.Parse([]byte(`{"sandbox": {
		"network": {"allowedDomains": ["github.com", "docs.example.com", "https://x.example/", {}]},
		"filesystem": {"allowWrite": ["//data", "~/$notes", "./out"], "denyRead": ["~/.ssh", "~/.claude/x", "~/tax"]}}}`))
	text, notices := Layer(env, tree)
	want := `{"filesystem":{"allowWrite":["/data","~/\\$notes","/home/u/.claude/out"],"denyRead":["~/tax"]},` +
		`"network":{"allowedDomains":["docs.example.com"]}}`
	if string(text) != want || len(notices) != 2 {
		t.Errorf("got %s, %q", text, notices)
	}
}
