package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/profile"
	"paddock/internal/userenv"
)

// newRequest is for a user with an empty home, in the project ~/p.
func newRequest(t *testing.T) Request {
	t.Helper()
	home := fsutil.Resolve(t.TempDir())
	env := userenv.Env{Home: home, Dir: filepath.Join(home, "p")}
	must(t, os.Mkdir(env.Dir, 0o700))
	return Request{Env: env, Project: env.Dir, system: filepath.Join(home, "system.json")}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func allowing(host string) string { return `{"network": {"allowedDomains": ["` + host + `"]}}` }

func load(t *testing.T, r Request) *Loaded {
	t.Helper()
	loaded, err := Load(r)
	must(t, err)
	return loaded
}

func allows(t *testing.T, r Request, host string) bool {
	t.Helper()
	return load(t, r).Policy.DecideHost(host, 443).Allow
}

func wantError(t *testing.T, r Request, texts ...string) {
	t.Helper()
	_, err := Load(r)
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) || fault.Remedy(err) == "" {
			t.Errorf("got %v, want %q and a remedy", err, text)
		}
	}
}

func TestEachLayerIsRead(t *testing.T) {
	r := newRequest(t)
	r.Profile, _ = profile.Named("claude")
	write(t, r.Env.Home, "system.json", allowing("system.test"))
	write(t, r.Env.ConfigDir(), "base.json", allowing("user.test"))
	write(t, r.Env.ConfigDir(), "claude.json", allowing("agent.test"))
	write(t, r.Env.ConfigDir(), "codex.json", allowing("other.test"))
	write(t, "", SavedFile(r.Env, r.Project), allowing("saved.test"))
	r.Files = []string{filepath.Base(write(t, r.Env.Dir, "f.json", allowing("file.test")))}
	r.Flags = []Flag{{"--allow-host", "network.allowedDomains", "one.test,flag.test"}}
	p := load(t, r).Policy
	for _, layer := range []string{"system", "user", "agent", "saved", "file", "flag"} {
		if got := p.DecideHost(layer+".test", 443); !got.Allow || got.Origin.Layer.String() != layer {
			t.Errorf("%s: %+v", layer, got)
		}
	}
	if !allows(t, r, "github.com") || !allows(t, r, "api.anthropic.com") || allows(t, r, "other.test") {
		t.Error("the built-in, the profile's or another agent's hosts are wrong")
	}
	if r.Standalone = true; allows(t, r, "github.com") || allows(t, r, "user.test") || !allows(t, r, "system.test") {
		t.Error("a standalone policy has the wrong layers")
	}
}

func TestEveryProfileLoads(t *testing.T) {
	r := newRequest(t)
	for _, r.Profile = range profile.All() {
		if loaded := load(t, r); loaded.Skipped != nil {
			t.Errorf("%s: skipped %v", r.Profile.Name, loaded.Skipped)
		}
	}
}

func TestFlags(t *testing.T) {
	r := newRequest(t)
	r.Flags = []Flag{
		{"--env", KeyEnv, "A=b=c"}, {"--env", KeyEnv, "B"}, {"--secret", KeySecret, "K=a.test, b.test"}, {"--secret", KeySecret, "L"},
		{"--cpus", "limits.cpus", "4"}, {"--cpus", "limits.cpus", "0.5"}, {"--no-network", KeyOff, "true"},
	}
	p := load(t, r).Policy
	if p.Env.Set["A"].Value != "b=c" || p.Env.Pass[0].Value != "B" || len(p.Secrets["K"].Hosts) != 2 || len(p.Secrets) != 2 || p.Limits.CPUs.Value != 0.5 {
		t.Errorf("got %v", p.Entries())
	}
	if p.DecideHost("a.test", 443).Allow {
		t.Error("--no-network allows a host")
	}
	for _, bad := range []Flag{{"--pids", "limits.pids", ""}, {"--cpus", "limits.cpus", "NaN"}, {"--env", KeyEnv, "=x"}, {"--secret", KeySecret, "K="}} {
		r.Flags = []Flag{bad}
		wantError(t, r, bad.Name+": ")
	}
}

func TestExtends(t *testing.T) {
	r := newRequest(t)
	write(t, r.Env.ConfigDir(), "base.json", `{"extends": ["team/a.json", "./team/b.json", "claude"], "network": {"defaults": false}, "limits": {"pids": 1}}`)
	write(t, r.Env.ConfigDir(), "team/a.json", `{"extends": ["./b.json"], "limits": {"pids": 2}}`)
	write(t, r.Env.ConfigDir(), "team/b.json", allowing("b.test"))
	if loaded := load(t, r); len(loaded.Files) != 3 || loaded.Policy.Limits.PIDs.Value != 1 || !allows(t, r, "b.test") || !allows(t, r, "api.anthropic.com") {
		t.Errorf("got %v", loaded.Policy.Entries())
	}
	write(t, r.Env.ConfigDir(), "team/b.json", `{"extends": ["link.json"]}`)
	wantError(t, r, "b.json:1: extends: cannot read", "link.json")
	must(t, os.Symlink("a.json", filepath.Join(r.Env.ConfigDir(), "team/link.json")))
	wantError(t, r, "loop", "a.json -> ")
	write(t, r.Env.ConfigDir(), "base.json", `{"extends": ["team"]}`)
	wantError(t, r, `there is no profile "team"`)
	for i := range 70 {
		write(t, r.Env.ConfigDir(), fmt.Sprintf("%d.json", i), fmt.Sprintf(`{"extends": ["./%d.json"]}`, i+1))
	}
	write(t, r.Env.ConfigDir(), "base.json", `{"extends": ["./0.json"]}`)
	wantError(t, r, "64 levels")
}

func TestAFileThatIsNoFileStopsTheLoad(t *testing.T) {
	for want, create := range map[string]func(path string) error{
		"is not a regular file":     func(path string) error { return syscall.Mkfifo(path, 0o600) },
		"json is not a regular":     func(path string) error { return os.Symlink("/dev/zero", path) },
		"no such file or directory": func(path string) error { return os.Symlink("gone", path) },
	} {
		r := newRequest(t)
		must(t, create(filepath.Join(r.Project, ProjectName)))
		wantError(t, r, want)
	}
	r := newRequest(t)
	r.Files = []string{filepath.Join(r.Env.Home, "fifo")}
	must(t, syscall.Mkfifo(r.Files[0], 0o600))
	wantError(t, r, "is empty")
}

func TestTrustIsOfExactContent(t *testing.T) {
	r := newRequest(t)
	trust := func() {
		project, err := ReadProject(r.Env, r.Project)
		must(t, err)
		must(t, project.Trust())
	}
	write(t, r.Project, ProjectName, `{"extends": ["./team.json"], "network": {"deniedDomains": ["github.com"]}, "env": {"set": {"A": "hunter2"}}}`)
	write(t, r.Project, "team.json", allowing("a.test"))
	notices := strings.Join(load(t, r).Notices(), "\n")
	if allows(t, r, "a.test") || allows(t, r, "github.com") || !strings.Contains(notices, "a.test") || strings.Contains(notices, "hunter2") {
		t.Fatalf("an untrusted file does not just narrow: %s", notices)
	}
	if trust(); !allows(t, r, "a.test") || load(t, r).Notices() != nil {
		t.Fatal("a trusted file does not widen")
	}
	if write(t, r.Project, "team.json", allowing("a.test")+"\n"); allows(t, r, "a.test") {
		t.Fatal("trust outlives a change to an extended file")
	}
	trust()
	if had, err := Distrust(r.Env, r.Project); !had || err != nil || allows(t, r, "a.test") {
		t.Fatalf("Distrust = %v, %v", had, err)
	}
	if r.Files = []string{ProjectName}; !allows(t, r, "a.test") || load(t, r).Notices() != nil {
		t.Fatal("a file named by --policy needs trust")
	}
}

func TestTrustRecords(t *testing.T) {
	r := newRequest(t)
	write(t, r.Project, ProjectName, allowing("a.test"))
	fixture, err := os.ReadFile("testdata/trust-v1.json")
	must(t, err)
	record := write(t, "", trustFile(r.Env, r.Project), string(fixture))
	if !allows(t, r, "a.test") {
		t.Error("a record of version 1 is not read")
	}
	if write(t, "", record, string(fixture[:len(fixture)-3])); allows(t, r, "a.test") {
		t.Error("a damaged record trusts")
	}
	write(t, "", record, `{"version": 2}`)
	wantError(t, r, "has version 2")
}

func TestARuleForAHostThatIsNotAllowedGetsAdvice(t *testing.T) {
	r := newRequest(t)
	write(t, r.Env.Home, "f.json", `{"network": {"rules": [{"host": "github.com", "allow": []}, {"host": "a.test", "allow": ["GET /"]}]}}`)
	r.Files = []string{"~/f.json"}
	if advice := load(t, r).Advice(); len(advice) != 1 || !strings.Contains(advice[0], `"a.test"`) {
		t.Errorf("got %q", advice)
	}
}

func BenchmarkLoadDefaults(b *testing.B) {
	home := b.TempDir()
	r := Request{Env: userenv.Env{Home: home, Dir: home}, Project: home, Command: "true", system: filepath.Join(home, "system.json")}
	for b.Loop() {
		if _, err := Load(r); err != nil {
			b.Fatal(err)
		}
	}
}
