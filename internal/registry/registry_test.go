package registry

import (
	"encoding/base64"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"paddock/internal/fsutil"
	"paddock/internal/userenv"
)

func read(t *testing.T, files map[string]string, vars ...string) *Settings {
	t.Helper()
	home := fsutil.Resolve(t.TempDir())
	for name, text := range files {
		if err := fsutil.WriteAtomic(filepath.Join(home, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if _, ok := files[".config/pip/pip.conf"]; !ok {
		vars = append(vars, "PIP_CONFIG_FILE=/dev/null") // the machine may have an /etc/pip.conf
	}
	for i := range vars {
		vars[i] = strings.ReplaceAll(vars[i], "~", home)
	}
	return Read(userenv.Env{Home: home, Vars: vars}, home+"/project")
}

// inside returns all that a sandbox is given, with the tokens lent or withheld.
func inside(s *Settings, lend bool) string {
	for _, r := range s.Registries {
		if r.Closed = r.Token != "" && !lend; lend && r.Lendable() {
			r.StandIn = "STANDIN"
		}
	}
	in := s.Inside("/run")
	var all strings.Builder
	for _, name := range slices.Sorted(maps.Keys(in.Env)) {
		fmt.Fprintf(&all, "%s=%s\n", name, in.Env[name])
	}
	for _, data := range in.Files {
		all.Write(data)
	}
	return all.String()
}

func TestSettingsCarryInWithoutTheirTokens(t *testing.T) {
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	type files = map[string]string
	const mirror = `<mirrors><mirror><id>a</id><url>https://r.test/m</url><mirrorOf>*</mirrorOf></mirror></mirrors>`
	tests := []struct {
		name           string
		files          files
		vars           []string
		lent, withheld string
	}{
		{"an npm token from a variable", files{".npmrc": "@a:registry=https://r.test/\n//r.test/:_authToken=${T}\nother=hunter2"}, []string{"T=hunter2"},
			"//r.test/:_authToken=STANDIN", "@a:registry=https://r.test/"},
		{"an npm password", files{".npmrc": "//r.test/x/:username=me\n//r.test/x/:_password=" + encode("hunter2")}, nil,
			"//r.test/x/:_auth=" + encode("me:STANDIN"), ""},
		{"a scope keeps its registry though the address holds a password", files{".npmrc": `@a:registry="https://me:hunter2@r.test/"`}, nil,
			encode("me:STANDIN"), "@a:registry=https://r.test/"},
		{"pip gets only the private index while that is closed",
			files{".config/pip/pip.conf": "[global]\nindex_url = https://public.test/simple\nextra-index-url =\n  https://me:hunter2@r.test/simple\n"}, nil,
			"PIP_EXTRA_INDEX_URL=https://me:STANDIN@r.test/simple\nPIP_INDEX_URL=https://public.test/simple", "PIP_INDEX_URL=https://r.test/simple"},
		{"a named index of uv's", files{".config/uv/uv.toml": "[[index]]\nname = 'my-x'\nurl = 'https://r.test/simple'\n"},
			[]string{"UV_INDEX_MY_X_PASSWORD=hunter2"}, "https://__token__:STANDIN@r.test/simple", "https://r.test/simple"},
		{"a token in place of the user", nil, []string{"UV_INDEX=x=https://hunter2@r.test/"}, "UV_INDEX=x=https://STANDIN:@r.test/", "x=https://r.test/"},
		{"a Cargo registry", files{
			".cargo/config.toml": "[registries.my-x]\nindex = 'sparse+https://r.test/i/'", ".cargo/credentials.toml": "[registries.my-x]\ntoken = 'hunter2'",
		}, nil, "CARGO_REGISTRIES_MY_X_TOKEN=STANDIN", "CARGO_REGISTRIES_MY_X_INDEX=sparse+https://r.test/i/"},
		{"a Maven header", files{".m2/settings.xml": `<settings><servers><server><id>a</id><configuration><httpHeaders><property><name>Job-Token</name>` +
			`<value>hunter2</value></property></httpHeaders></configuration></server><server><id>b</id><password>hunter2</password></server></servers>` +
			mirror + `</settings>`}, nil, "<value>STANDIN</value>", "https://r.test/m"},
		{"Go stops at a closed proxy", files{".config/go/env": "GOPROXY=r.test|direct\nGOPRIVATE=a.test", ".netrc": "machine r.test\nlogin me password hunter2"}, nil,
			"GOPRIVATE=a.test\nGOPROXY=https://me:STANDIN@r.test,direct\n", "GOPROXY=https://r.test\n"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			for lend, want := range map[bool]string{true: tt.lent, false: tt.withheld} {
				s := read(t, tt.files, tt.vars...)
				if got := inside(s, lend); !strings.Contains(got, want) || strings.Contains(got, "hunter2") || strings.Contains(got, encode("hunter2")) {
					t.Errorf("lent: %v; want %q and no token in:\n%s", lend, want, got)
				}
				if slices.Contains(s.OpenHosts(), "r.test:443") || !slices.ContainsFunc(s.Registries, func(r *Registry) bool { return r.Token == "hunter2" }) {
					t.Errorf("the token was not found; open hosts: %v", s.OpenHosts())
				}
			}
		})
	}
}

func TestOnlyTheUsersOwnSettingsOpenHosts(t *testing.T) {
	files := map[string]string{
		".npmrc":         "; registry=https://comment.test\nregistry = http://plain.test/\n//plain.test/:_authToken=hunter2\n@a:registry=https://scope.test:444\n",
		"project/.npmrc": "registry=https://project.test\n//project.test/:_authToken=${T}",
		".netrc":         "default login me password hunter2",
	}
	s := read(t, files, "GOPROXY=https://go.test,off")
	if got := s.OpenHosts(); !slices.Equal(got, []string{"scope.test:444", "plain.test:80", "go.test:443"}) || strings.Contains(inside(s, true), "STANDIN") {
		t.Errorf("open hosts: %v; inside:\n%s", got, inside(s, true))
	}
	s = read(t, files, "NPM_CONFIG_USERCONFIG=~/project/.npmrc", "T=hunter2")
	if len(s.OpenHosts()) > 0 || strings.Contains(inside(s, true), "STANDIN") {
		t.Errorf("the project's file opened %v, or was lent a token", s.OpenHosts())
	}
}

func TestABrokenFileLeadsNowhere(t *testing.T) {
	for name, text := range map[string]string{
		".npmrc": "registry=https://r.test\x00", ".config/pip/pip.conf": "index-url = https://r.test", ".config/uv/uv.toml": "hunter2 [",
		".cargo/config.toml": "[", ".m2/settings.xml": "<settings>", ".config/go/env/is-a-folder": "",
	} {
		s := read(t, map[string]string{name: text})
		if got := inside(s, true); len(s.Problems) != 1 || len(s.OpenHosts()) > 0 && !strings.Contains(name, "pip") || !strings.Contains(got, Nowhere) {
			t.Errorf("%s: problems %v, hosts %v, inside:\n%s", name, s.Problems, s.OpenHosts(), got)
		}
	}
}

func TestATokenServesOnlyReadsOfItsRegistry(t *testing.T) {
	r := Registry{Tool: "npm", Path: "/npm/"}
	for request, want := range map[string]bool{
		"GET /npm/@a%2fb": true, "HEAD /npm": true, "POST /npm/-/npm/v1/security/advisories/bulk": true,
		"PUT /npm/a": false, "GET /npm2/a": false, "GET /npm/../admin": false, "GET /npm/%2e%2e/admin": false,
		"GET /npm/%252e%252e/admin": false, "GET /npm/..;/admin": false, "GET /npm/-/npm/v1/tokens": false,
	} {
		if method, path, _ := strings.Cut(request, " "); r.Serves(method, path) != want {
			t.Errorf("%s: want %v", request, want)
		}
	}
}
