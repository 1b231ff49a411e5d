package profile

import (
	"path/filepath"
	"slices"
	"testing"

	"paddock/internal/fsutil"
	"paddock/internal/userenv"
)

func user(t *testing.T, files map[string]string, vars ...string) userenv.Env {
	env := userenv.Env{Home: t.TempDir(), Vars: vars}
	env.Dir = filepath.Join(env.Home, "project")
	for name, text := range files {
		if err := fsutil.WriteAtomic(filepath.Join(env.Home, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return env
}

func want(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestForCommand(t *testing.T) {
	for command, name := range map[string]string{"/opt/bin/claude": "claude", "hermes-agent": "hermes", "goose-binary-linux-x64": "goose"} {
		if p := ForCommand(command); p == nil || p.Name != name {
			t.Errorf("%s gave %v", command, p)
		}
	}
	if p := ForCommand("pip"); p != nil {
		t.Errorf("pip gave %s", p.Name)
	}
}

func TestAKeyGoesOnlyToItsOwnProvidersServers(t *testing.T) {
	env := user(t, map[string]string{".codex/config.toml": `
[model_providers.corp]
base_url = "https://Corp.test./v1"
env_key = "OPENAI_API_KEY"
[model_providers.local]
base_url = "http://localhost:11434"
`}, "ANTHROPIC_BASE_URL=https://proxy.test:8443/x")
	codex := ForCommand("codex")
	want(t, UserHosts(env, codex), "corp.test:443", "localhost:11434", "proxy.test:8443")
	want(t, UserHosts(env, nil))
	for _, provider := range codex.Providers() {
		switch provider.KeyVar {
		case "OPENAI_API_KEY":
			want(t, KeyHosts(env, codex, provider), "api.openai.com", "corp.test:443")
		case "ANTHROPIC_API_KEY":
			want(t, KeyHosts(env, codex, provider), "api.anthropic.com", "proxy.test:8443")
		case "CLAUDE_CODE_OAUTH_TOKEN":
			t.Error("Codex is offered Claude's login")
		}
	}
}

func TestHostOfRefusesWhatIsNoHost(t *testing.T) {
	for _, address := range []string{"", "x.test", "ftp://x.test", "https://*.test", "https://${HOST}/", "https://a..test", "http://0.0.0.0", "http://x.test:0"} {
		if host, ok := HostOf(address); ok {
			t.Errorf("%q gave %q", address, host)
		}
	}
}

func TestARelativeVariableMovesNothing(t *testing.T) {
	env := userenv.Env{Home: "/h", Vars: []string{"CODEX_HOME=.codex", "CLAUDE_CONFIG_DIR=~/c"}}
	want(t, ForCommand("codex").StatePaths(env), "/h/.codex")
	want(t, ForCommand("claude").StatePaths(env), "/h/.claude", "/h/.claude.json", "/h/c", "/h/c/.claude.json")
}

// Every command pays for this.
func BenchmarkIdentities(b *testing.B) {
	names := Names()
	for b.Loop() {
		for _, name := range names {
			if _, err := parse(name, read("data/agents/"+name+".json")); err != nil {
				b.Fatal(err)
			}
		}
	}
}
