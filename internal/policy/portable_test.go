package policy

import (
	"encoding/json"
	"net/netip"
	"testing"
)

func TestAPortablePolicyDecidesAlikeAndOnlyNarrows(t *testing.T) {
	parse := func(layer Layer, text string) *Document {
		document, err := Parse("test", []byte(text), layer, Vars{})
		if err != nil {
			t.Fatal(err)
		}
		return document
	}
	sender, _ := Merge(
		parse(LayerSystem, `{"network": {"rules": [{"host": "api.test", "allow": ["GET /**"]}]}}`),
		parse(LayerUser, `{"network": {
			"allowedDomains": ["api.test", "shut.test", "*.wide.test", "db.test:5432", "corp.test", "banned.test"], "deniedDomains": ["no.wide.test"],
			"rules": [{"host": "api.test", "allow": ["* /open/**"], "deny": ["* /open/keys"]}, {"host": "shut.test", "allow": []}]}}`))
	data, _ := json.Marshal(sender.Portable())
	var sent Portable
	if err := json.Unmarshal(data, &sent); err != nil {
		t.Fatal(err)
	}
	received, err := sent.Policy()
	if err != nil {
		t.Fatal(err)
	}
	operator, _ := Merge(parse(LayerFile, `{"network": {"unlisted": "allow", "deniedDomains": ["banned.test"]}}`))
	both := operator.NarrowedBy(received)
	for _, tt := range []struct {
		name, host     string
		port           int
		method, target string
		want           bool
	}{
		{"a request that every group admits", "api.test", 443, "GET", "/open/a", true},
		{"the machine's list is not added to", "api.test", 443, "POST", "/open/a", false},
		{"nor is the user's", "api.test", 443, "GET", "/other", false},
		{"a denied request", "api.test", 443, "GET", "/open/keys", false},
		{"an empty list admits nothing", "shut.test", 443, "GET", "/", false},
		{"a wildcard", "a.wide.test", 443, "GET", "/", true},
		{"a denial within it", "no.wide.test", 443, "GET", "/", false},
		{"a listed port", "db.test", 5432, "GET", "/", true},
		{"another port", "db.test", 443, "GET", "/", false},
		{"an unlisted host", "other.test", 443, "GET", "/", false},
	} {
		for name, p := range map[string]*Policy{"the sender": sender, "the server": both} {
			if got := p.DecideRequest(tt.host, tt.port, tt.method, tt.target); got.Allow != tt.want {
				t.Errorf("%s: %s says %v, by %s", tt.name, name, got.Allow, got.Reason())
			}
		}
	}
	if !both.HasRules("api.test", 443) || both.HasRules("db.test", 5432) {
		t.Error("the server would read the wrong hosts' requests")
	}
	private := netip.MustParseAddr("10.0.0.1")
	if !received.DecideAddress("corp.test", 443, private).Allow || both.DecideAddress("corp.test", 443, private).Allow || both.DecideName("banned.test").Allow {
		t.Error("the client widened the operator's policy")
	}
	if _, err := (Portable{AllowedDomains: []string{"not a host"}}).Policy(); err == nil {
		t.Error("a malformed host passed")
	}
}
