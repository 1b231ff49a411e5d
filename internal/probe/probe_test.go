package probe

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/bmatcuk/doublestar/v4"

	"paddock/internal/fsutil"
	"paddock/internal/plan"
	"paddock/internal/policy"
)

// tree makes files and links in a new folder.
func tree(t *testing.T, files []string, links map[string]string) string {
	t.Helper()
	top := fsutil.Resolve(t.TempDir())
	for _, file := range files {
		if err := fsutil.WriteAtomic(filepath.Join(top, file), nil, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for link, target := range links {
		if err := os.Symlink(target, filepath.Join(top, link)); err != nil {
			t.Fatal(err)
		}
	}
	return top
}

func TestOneWalkAgreesWithAMatchOfEveryPath(t *testing.T) {
	top := tree(t, []string{"a.pem", "x/a.pem", "x/y/b.key", "x/y/z/.env", "x/[odd]/a.pem", "conf/eu/prod.json", "conf/prod.json", "xx/y/c"}, nil)
	var all []string
	if err := filepath.WalkDir(top, func(file string, _ os.DirEntry, err error) error { all = append(all, file); return err }); err != nil {
		t.Fatal(err)
	}
	var rules []policy.PathRule
	for _, text := range []string{
		"**/*.pem", "**/*.{pem,key}", "**/y", "x/**/y/*", "conf/*/prod.json", "{x/y,conf}/*", "**/.en?", `**/\[odd\]/*`, "**/[a-b].*", "x*/**/z/**/.env", "none/*",
	} {
		r, err := policy.ParsePath(text, policy.Vars{Dir: top}, policy.Origin{})
		if err != nil {
			t.Fatal(err)
		}
		rules = append(rules, r)
	}
	found := NewHost().globs(rules, &globber{worth: func(string) bool { return true }})
	for _, r := range rules {
		var got []string
		for _, n := range found[r.Path].Nodes {
			got = append(got, n.Path)
		}
		want := slices.DeleteFunc(slices.Sorted(slices.Values(all)), func(file string) bool { return !doublestar.MatchUnvalidated(r.Path, file) })
		if !slices.Equal(got, want) {
			t.Errorf("%s matches %q, want %q", r.Text, got, want)
		}
	}
}

func TestNodeFollowsLinksAsTheKernelDoes(t *testing.T) {
	top := tree(t, []string{"a/b/file", "a/other"}, map[string]string{"deep": "a/b", "chain": "deep/file", "loop": "loop", "dangling": "a/gone"})
	tests := []struct {
		name, path string
		kind       plan.Kind
		links      int
	}{
		{"chain", "a/b/file", plan.Regular, 2},
		{"deep/../other", "a/other", plan.Regular, 1},
		{"deep/new/file", "a/b/new/file", plan.Missing, 1},
		{"dangling", "a/gone", plan.Missing, 1},
		{"loop", "loop", plan.Missing, maxLinks},
	}
	for _, tt := range tests {
		if n := NewHost().Node(top + "/" + tt.name); n.Path != top+"/"+tt.path || n.Kind != tt.kind || len(n.Via) != tt.links {
			t.Errorf("%s leads to %+v", tt.name, n)
		}
	}
}
