package policy

import (
	"flag"
	"os"
	"testing"
)

func TestMain(m *testing.M) {
	flag.Parse()
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		_ = seed.Value.Set("1")
	}
	os.Exit(m.Run())
}

var testVars = Vars{Home: "/home/u", Dir: "/home/u/p", Lookup: func(name string) (string, bool) {
	value, ok := map[string]string{"DATA": "/srv/data", "ODD": "/a[1]*", "EMPTY": ""}[name]
	return value, ok
}}

func document(t testing.TB, layer Layer, text string) *Document {
	t.Helper()
	doc, err := Parse(layer.String()+".json", []byte(text), layer, testVars)
	if err != nil {
		t.Fatalf("Parse(%s): %v", text, err)
	}
	return doc
}

// network returns the policy that has only this "network" section.
func network(t testing.TB, members string) *Policy {
	t.Helper()
	p, _ := Merge(document(t, LayerUser, `{"network": {`+members+`}}`))
	return p
}
