package provenance

import (
	"strings"
	"testing"

	"paddock/internal/gitrepo"
	"paddock/internal/userenv"
)

func TestStoredServersOpen(t *testing.T) {
	var l ledger
	if err := load("testdata/v1.server.json", &l); err != nil || len(l.Tips) != 2 || !l.Tips[1].Doubted || l.Visits["github.com/acme/app"] != 3 {
		t.Errorf("ledger = %v, %v", l, err)
	}
	var r remotes
	if err := load("testdata/v1.remotes.json", &r); err != nil || strings.Join(r.own([]string{"mine", "added", "new"}), " ") != "mine" {
		t.Errorf("remotes = %v, %v", r, err)
	}
}

func TestServed(t *testing.T) {
	// A letter is a tip with that version: doubted in upper case. f cannot be read, and a is good.
	for _, tt := range []struct{ name, tips, want string }{
		{"each change with no sandbox about", "abc", "bc"},
		{"a push that leaves the file alone", "bBc", "bc"},
		{"nothing that builds on a doubt", "bCd", "b"},
		{"nor on one that cannot be read", "bFd", "b"},
		{"nor the doubted version seen again", "aCc", ""},
		{"a good version ends the doubt", "Cad", "d"},
		{"a doubt outlives the bound", "C" + strings.Repeat("d", 2*maxTips), ""},
	} {
		t.Run(tt.name, func(t *testing.T) {
			var l ledger
			for _, c := range tt.tips {
				l.add(tip{strings.Repeat(strings.ToLower(string(c)), 40), c < 'a'})
			}
			got := ""
			for _, entry := range l.served(func(id gitrepo.ID) (gitrepo.TreeEntry, bool) {
				letter := string(rune('a' + id[0]&0xf - 0xa))
				return gitrepo.TreeEntry{Mode: letter}, letter != "f"
			}, func(e gitrepo.TreeEntry) bool { return e.Mode == "a" }) {
				got += entry.Mode
			}
			if got != tt.want || len(l.Tips) > maxTips {
				t.Errorf("served %q from %d tips, want %q", got, len(l.Tips), tt.want)
			}
		})
	}
}

func TestAVisitThatIsNotFollowedByALookLeavesDoubt(t *testing.T) {
	env, n := userenv.Env{Home: t.TempDir()}, 0
	visit := func() {
		f, err := Visit(env, "site")
		if err != nil || f.Close() != nil {
			t.Fatal(err)
		}
	}
	look := func(meanwhile func(), wantDoubt bool) {
		t.Helper()
		n++
		var l ledger
		err := Look(env, "address", []string{"site"}, func(string) (string, string, error) {
			meanwhile()
			return "main", strings.Repeat("1", n), nil
		})
		if err != nil || load(serverFile(env, "address", ".json"), &l) != nil || l.Tips[n-1].Doubted != wantDoubt {
			t.Fatalf("look %d: %v, %v", n, l, err)
		}
	}
	look(func() {}, false)
	visit()
	look(func() {}, true)
	look(func() {}, false)
	look(visit, true)
	look(func() {}, true)
	look(func() {}, false)
}
