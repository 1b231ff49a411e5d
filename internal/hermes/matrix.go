// Package hermes runs Hermes' messaging gateway under paddock: it works out
// which Matrix server the gateway will call, and writes its systemd units.
//
// It follows Hermes' documentation and source. The real Hermes was not run.
package hermes

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"paddock/internal/keyfile"
	"paddock/internal/profile"
	"paddock/internal/userenv"
)

// IsGateway reports whether Hermes' arguments are for its gateway.
func IsGateway(args []string) bool {
	first := slices.IndexFunc(args, func(arg string) bool { return !strings.HasPrefix(arg, "-") })
	return first >= 0 && args[first] == "gateway"
}

// Matrix is the server that the gateway will call.
type Matrix struct {
	// Host is "host:port", or empty if there is none.
	Host string
	// From names the file or variable that chose it.
	From string
	// Notices say why a setting was not used.
	Notices []string
}

// matrixBlocks are where config.yaml may configure Matrix, strongest first.
var matrixBlocks = []keyfile.Key{{"matrix"}, {"gateway", "matrix"}, {"platforms", "matrix"}, {"gateway", "platforms", "matrix"}}

// FindMatrix reads the user's settings as Hermes does. No sandbox can change
// the ones that matter here, so the gateway cannot choose its own server.
func FindMatrix(env userenv.Env) Matrix {
	var found Matrix
	agent, _ := profile.Named("hermes")
	load := func(name string) (keyfile.Tree, string) {
		path := agent.Path(env, "home/"+name)
		tree, err := keyfile.Load(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			found.Notices = append(found.Notices, fmt.Sprintf("no Matrix server is taken from %s, which cannot be parsed", env.Tilde(path)))
		}
		return tree, env.Tilde(path)
	}
	dotenv, dotenvName := load(".env")
	config, configName := load("config.yaml")
	legacy, legacyName := load("gateway.json")
	// The file overrides the environment, even with an empty value.
	variable := func(name string) (value, from string) {
		if _, ok := dotenv[name]; ok {
			return dotenv.Text(name), dotenvName
		}
		return env.Get(name), name
	}
	if enabled, _ := config.Get("platforms", "matrix", "enabled"); enabled == false {
		return found
	}
	address, from := variable("MATRIX_HOMESERVER")
	token, _ := variable("MATRIX_ACCESS_TOKEN")
	password, _ := variable("MATRIX_PASSWORD")
	written, writtenIn := homeserver(config), configName
	if written == "" {
		written, writtenIn = homeserver(legacy), legacyName
	}
	switch signedIn := token != "" || password != ""; {
	case written != "" && !signedIn:
		address, from = written, writtenIn
	case written != "" && address == "":
		found.Notices = append(found.Notices, fmt.Sprintf(
			"Hermes ignores the Matrix server in %s while its Matrix login is a variable; set MATRIX_HOMESERVER in %s", writtenIn, dotenvName))
	}
	if host, ok := profile.HostOf(address); ok {
		found.Host, found.From = host, from
	} else if address != "" {
		found.Notices = append(found.Notices, fmt.Sprintf("the Matrix server in %s is not an address such as https://matrix.example.org", from))
	}
	return found
}

func homeserver(settings keyfile.Tree) string {
	for _, block := range matrixBlocks {
		text := func(key ...string) string { return settings.Text(slices.Concat(block, key)...) }
		if address := cmp.Or(text("extra", "homeserver"), text("homeserver")); address != "" {
			return address
		}
	}
	return ""
}
