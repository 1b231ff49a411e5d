package conformance

import (
	"io"
	"net/http"
	"testing"

	"paddock/test/rig"
)

func TestASecretThatTheShellExpandedStaysOutside(t *testing.T) {
	t.Parallel()
	const value = "ghp_madeUp0123456789abcdefgh"
	m := rig.New(t).With("TOKEN=" + value)
	m.World.HTTPS("api.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer "+value {
			_, _ = io.WriteString(w, "accepted")
		}
	}))
	line := `echo "$COPY"; cat /proc/$$/cmdline; curl -sS https://api.test -H "Authorization: Bearer ` + value + `"`
	m.Inside(line, "--secret", "TOKEN=api.test", "-e", "COPY="+value).OK().Prints("accepted").Lacks(value)
	for _, slip := range []string{"TOKEN=" + value, "OTHER=" + value + "/+==", value} {
		m.Inside("true", "--secret", slip).Exits(125).Says("looks like a secret's value").Lacks("0123456789")
	}
}
