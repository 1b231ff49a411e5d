package profile

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"paddock/internal/userenv"
)

// RegistryHosts lists, as "host:port", the package registries that the user's
// own npm and Go settings choose. A project's files have no say.
func RegistryHosts(env userenv.Env) []string {
	urls := []string{env.Get("npm_config_registry"), env.Get("NPM_CONFIG_REGISTRY")}
	for key, value := range assignments(filepath.Join(env.Home, ".npmrc")) {
		if key == "registry" || strings.HasPrefix(key, "@") && strings.HasSuffix(key, ":registry") {
			urls = append(urls, value)
		}
	}
	goEnv := cmp.Or(env.Get("GOENV"), filepath.Join(env.XDG("XDG_CONFIG_HOME", ".config"), "go", "env"))
	proxies := env.Get("GOPROXY")
	if proxies == "" && filepath.IsAbs(goEnv) {
		proxies = assignments(goEnv)["GOPROXY"]
	}
	urls = append(urls, strings.FieldsFunc(proxies, func(r rune) bool { return r == ',' || r == '|' })...)
	return hostsOf(urls)
}

// assignments reads the KEY=VALUE lines of a file, which need not exist.
func assignments(path string) map[string]string {
	text, _ := os.ReadFile(path)
	values := map[string]string{}
	for line := range strings.Lines(string(text)) {
		if key, value, ok := strings.Cut(line, "="); ok {
			values[strings.TrimSpace(key)] = strings.Trim(value, " \t\r\n\"'")
		}
	}
	return values
}
