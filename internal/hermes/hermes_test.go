package hermes

import (
	"path/filepath"
	"strings"
	"testing"

	"paddock/internal/fsutil"
	"paddock/internal/userenv"
)

func TestFindMatrix(t *testing.T) {
	const (
		token  = "MATRIX_ACCESS_TOKEN=t\n"
		dotenv = "export MATRIX_HOMESERVER='https://dotenv.test' # mine\n"
		vars   = "MATRIX_HOMESERVER=https://variable.test:8448/"
		yaml   = "matrix: {homeserver: 'https://top.test'}\n"
		nested = "platforms: {matrix: {homeserver: 'https://plain.test', extra: {homeserver: 'http://extra.test'}}}\n"
		legacy = `{"platforms": {"matrix": {"extra": {"homeserver": "https://legacy.test"}}}}`
	)
	tests := []struct {
		name, dotenv, variable, config, legacy, want string
		notices                                      int
	}{
		{"the file beats the variable", token + dotenv, vars, yaml, legacy, "dotenv.test:443", 0},
		{"the variable beats YAML", token, vars, yaml, legacy, "variable.test:8448", 0},
		{"a login in a variable blanks YAML", token, "", yaml, "", "", 1},
		{"without one YAML wins", dotenv, vars, nested + yaml, legacy, "top.test:443", 0},
		{"a block's extra comes first", "", "", nested, legacy, "extra.test:80", 0},
		{"the old file comes last", "", "", "", legacy, "legacy.test:443", 0},
		{"a platform that is off has no host", token + dotenv, "", "platforms: {matrix: {enabled: false}}", "", "", 0},
		{"a pattern is no server", token + "MATRIX_HOMESERVER=https://*.test", "", "", "", "", 1},
		{"broken YAML is named", token + dotenv, "", "a: [", "", "dotenv.test:443", 1},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			env := userenv.Env{Home: t.TempDir(), Vars: []string{tt.variable}}
			for name, text := range map[string]string{".env": tt.dotenv, "config.yaml": tt.config, "gateway.json": tt.legacy} {
				if err := fsutil.WriteAtomic(filepath.Join(env.Home, ".hermes", name), []byte(text), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			if got := FindMatrix(env); got.Host != tt.want || len(got.Notices) != tt.notices {
				t.Errorf("got %+v, want %q", got, tt.want)
			}
		})
	}
}

func TestDropInKeepsPathsAsText(t *testing.T) {
	text, err := Service{Paddock: "/a b/paddock", Hermes: `/50%h/"$X"\/hermes`, Dir: "/100% w ", Env: []string{"PATH=/it's:$Y"}}.dropIn()
	for _, line := range []string{
		`ExecStart="/a b/paddock" run --name hermes-gateway -- "/50%%h/\"$$X\"\\/hermes" gateway run`,
		"WorkingDirectory=/100%% w /",
		`Environment="PATH=/it's:$Y"`,
	} {
		if !strings.Contains(text, "\n"+line+"\n") {
			t.Errorf("%s is missing (%v) from:\n%s", line, err, text)
		}
	}
	if _, err := (Service{Dir: "/a\nExecStartPre=/evil"}).dropIn(); err == nil {
		t.Error("a line break was accepted")
	}
}
