package config

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

func content(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func TestSaveOnlyInserts(t *testing.T) {
	tests := []struct{ name, before, after string }{
		{"an empty file", "", "{\n  \"network\": {\"allowedDomains\": [\"n.test\"]}\n}\n"},
		{"a list on one line", `{"network": {"allowedDomains": ["a.test"]}} // end`, `{"network": {"allowedDomains": ["a.test", "n.test"]}} // end`},
		{"an empty list", `{"network": {"allowedDomains": [/* none */]}}`, `{"network": {"allowedDomains": [/* none */"n.test"]}}`},
		{"an entry that is there", `{"network": {"allowedDomains": ["N.test."]}}`, `{"network": {"allowedDomains": ["N.test."]}}`},
		{
			"a comment stays with its entry",
			"{\"network\": {\"allowedDomains\": [\n\t\"a.test\" // docs\n]}}", "{\"network\": {\"allowedDomains\": [\n\t\"a.test\", // docs\n\t\"n.test\"\n]}}",
		},
		{
			"a mark, CRLF and a trailing comma",
			"\ufeff{\r\n    \"env\": {},\r\n}\r\n", "\ufeff{\r\n    \"env\": {},\r\n    \"network\": {\"allowedDomains\": [\"n.test\"]},\r\n}\r\n",
		},
	}
	for _, tt := range tests {
		r := newRequest(t)
		path := write(t, r.Env.ConfigDir(), "base.json", tt.before)
		_, err := Save(r.Env, Saved{Host: "N.test"})
		if got := content(t, path); err != nil || got != tt.after {
			t.Errorf("%s: got %q, %v", tt.name, got, err)
		}
	}
}

func TestSaveKeepsLinkModeAndEncoding(t *testing.T) {
	r := newRequest(t)
	target := write(t, r.Env.Home, "dotfiles/base.json", "\xff\xfe{\x00}\x00")
	must(t, os.Chmod(target, 0o640))
	must(t, os.MkdirAll(r.Env.ConfigDir(), 0o700))
	must(t, os.Symlink(target, BaseFile(r.Env)))
	odd := filepath.Join(r.Env.Home, `a [1] $x "q"`)
	for _, saved := range []Saved{{Path: odd, Write: true}, {Port: 3000}} {
		_, err := Save(r.Env, saved)
		must(t, err)
	}
	p := load(t, r).Policy
	if rule := p.Filesystem.AllowWrite[0]; rule.Path != odd || rule.Glob || p.Network.PublishPorts[0].Value != 3000 {
		t.Errorf("got %v", p.Entries())
	}
	info, err := os.Stat(target)
	if link, _ := os.Readlink(BaseFile(r.Env)); err != nil || link != target || info.Mode() != 0o640 || content(t, target)[:4] != "\xff\xfe{\x00" {
		t.Errorf("link %q, info %v, %v", link, info, err)
	}
}

func TestSaveLeavesAFileUntouchedOnError(t *testing.T) {
	for text, saved := range map[string]Saved{`{"netwrk": {}}`: {Host: "a.test"}, `{`: {Host: "a.test"}, `{}`: {Port: 70000}} {
		r := newRequest(t)
		path := write(t, r.Env.ConfigDir(), "base.json", text)
		if _, err := Save(r.Env, saved); err == nil || content(t, path) != text {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestSavesAtOnceAreAllKeptForTheirProjectOnly(t *testing.T) {
	r := newRequest(t)
	var group sync.WaitGroup
	for i := range 4 {
		group.Go(func() {
			if _, err := Save(r.Env, Saved{Project: r.Project, Host: fmt.Sprintf("h%d.test", i)}); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	other := r
	other.Project = filepath.Join(r.Env.Home, "elsewhere", "p")
	for i := range 4 {
		if host := fmt.Sprintf("h%d.test", i); !allows(t, r, host) || allows(t, other, host) {
			t.Errorf("%s is not saved for just its project", host)
		}
	}
}
