//go:build rigs

package agents

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"paddock/test/rig"
)

// GitHub turns every call down here, so Copilot ends once it has shown its login.
func TestCopilotsLoginInTheKeychainIsAStandIn(t *testing.T) {
	t.Parallel()
	const token = "gho_MadeUpCopilotLogin0123456789abcdefghij"
	m := rig.New(t)
	m.UseRigs("copilot")
	m.Use("dbus-run-session", "gnome-keyring-daemon", "secret-tool")
	m.Setenv("NODE_EXTRA_CA_CERTS", m.World.CAFile)
	m.Setenv("SSL_CERT_FILE", m.World.CAFile)
	github := m.World.HTTPS("api.github.com", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"message": "Bad credentials"}`, http.StatusUnauthorized)
	}))
	const user = `{"host": "https://github.com", "login": "dev"}`
	m.Write("~/.copilot/config.json", `{"lastLoggedInUser": `+user+`, "loggedInUsers": [`+user+`]}`)
	m.Script("~/tools/session", `printf made-up | gnome-keyring-daemon --foreground --unlock --components=secrets >/dev/null &
trap "kill $!" EXIT
until dbus-send --session --print-reply --dest=org.freedesktop.DBus / org.freedesktop.DBus.NameHasOwner \
	string:org.freedesktop.secrets | grep -q true; do sleep 0.1; done
printf `+token+` | secret-tool store --label copilot service copilot-cli username https://github.com:dev
"$@"`)
	for _, command := range []string{"copilot -p hello", "paddock run copilot -p hello"} {
		before := len(github.Requests())
		result := m.Outside("dbus-run-session ~/tools/session " + command)
		if !slices.ContainsFunc(github.Requests()[before:], func(r *http.Request) bool { return strings.HasSuffix(r.Header.Get("Authorization"), " "+token) }) {
			t.Errorf("GitHub was not shown the login: %s", result)
		}
	}
	m.Outside("dbus-run-session ~/tools/session paddock run --profile copilot sh -c 'env; cat ~/.copilot/*.json'").Prints("COPILOT_GITHUB_TOKEN=gho_").Lacks(token)
}
