package sandbox

import (
	"context"
	"os"
	"testing"

	"paddock/internal/policy"
	"paddock/internal/userenv"
)

func TestDecideTargetReadsEverySpelling(t *testing.T) {
	rule, err := policy.ParseHost("api.test:443", policy.Origin{})
	if err != nil {
		t.Fatal(err)
	}
	p := &policy.Policy{Network: policy.Network{
		AllowedDomains: []policy.HostRule{rule},
		Rules:          []policy.RequestRule{{Host: rule, Allow: []policy.Setting[string]{{Value: "GET /repos/**"}}}},
	}}
	for target, want := range map[string]bool{
		"api.test": true, "API.test.:443": true, "https://api.test/repos/a#top": true, "GET api.test/repos/a?b": true,
		"api.test:22": false, "http://api.test/repos/a": false, "POST https://api.test/repos/a": false, "https://api.test": false,
		"https://api.test@other.test/": false, "[2001:db8::1]:443": false, "2001:db8::1": false,
	} {
		if d, err := decideTarget(p, target); err != nil || d.Allow != want {
			t.Errorf("%s: got %v (%v)", target, d, err)
		}
	}
}

func BenchmarkDraftPlan(b *testing.B) {
	home := b.TempDir()
	env := userenv.Env{Home: home, Dir: home + "/p", UID: 1000, GID: 1000, Vars: []string{"HOME=" + home, "PATH=/usr/local/bin:/usr/bin:/bin"}}
	if err := os.Mkdir(env.Dir, 0o755); err != nil {
		b.Fatal(err)
	}
	s := newSandbox(context.Background(), Options{Env: env, Command: []string{"true"}})
	s.features.LandlockABI = 9
	if err := s.do(s.findProject, s.loadPolicy, s.foreseeAgent); err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		if _, err := s.draftPlan(); err != nil {
			b.Fatal(err)
		}
	}
}
