package guard

import "testing"

// On a volume that ignores case, these sites are the files that were made.
func TestAnotherSpellingMakesTheGuardLookForTheName(t *testing.T) {
	b := newBench(t, "mkdir a b c d")
	b.shell("touch a/.Envrc d/.envrc.txt; mkdir b/.CLAUDE c/.GIT")
	b.look()
	for path, want := range map[string]bool{"a/.envrc": true, "b/.claude": true, "c/.GIT/hooks": true, "d/.envrc": false} {
		if _, got := b.sites[b.Env.Dir+"/"+path]; got != want {
			t.Errorf("looks at %s: %v", path, got)
		}
	}
}
