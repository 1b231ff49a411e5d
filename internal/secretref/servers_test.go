package secretref

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func answer(w http.ResponseWriter, status int, body string) {
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body)
}

// The real Vault is tested in test/conformance; its free edition has no namespaces.
func TestVaultNamespaceAndLease(t *testing.T) {
	var reads, revoked atomic.Int32
	renewed := make(chan struct{}, 1)
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Vault-Namespace") != "team" || r.Header.Get("X-Vault-Token") != "made-up-token" {
			answer(w, 403, `{"errors": ["permission denied", "invalid token"]}`)
			return
		}
		switch strings.TrimPrefix(r.URL.Path, "/v1/") {
		case "sys/internal/ui/mounts/a/b/app":
			answer(w, 200, `{"data": {"path": "a/b/", "options": {"version": "2"}}}`)
		case "a/b/data/app":
			answer(w, 200, `{"data": {"data": {"key": "made-up-value", "list": []}}}`)
		case "db/creds/app":
			reads.Add(1)
			answer(w, 200, `{"lease_id": "db/1", "lease_duration": 2, "renewable": true, "data": {"user": "made-up-value", "pass": "made-up-value"}}`)
		case "sys/leases/renew":
			answer(w, 200, `{"lease_duration": 3600, "renewable": true}`)
			select {
			case renewed <- struct{}{}:
			default:
			}
		case "sys/leases/revoke/db/1":
			revoked.Add(1)
		case "sys/leases/revoke":
			answer(w, 403, `{"errors": ["permission denied"]}`)
		case "auth/token/revoke-self":
			t.Error("the user's own token was revoked")
		default:
			answer(w, 404, `{"errors": []}`)
		}
	})
	r := newResolver(t, "VAULT_ADDR="+address, "VAULT_TOKEN=made-up-token", "VAULT_NAMESPACE=team")
	r.Warn = func(text string) { t.Log(text) }
	for from, cause := range map[string]string{
		"vault:a/b/app#key": "", "vault:a/b/app#other": "no field", "vault:a/b/app#list": "a list", "vault:a/b/gone#key": "no secret at",
		"vault:db/creds/app#user": "", "vault:db/creds/app#pass": "", "vault:a/../sys#key": "not a place", "vault:a/b": "not a place",
	} {
		check(t, r, from, cause)
	}
	select {
	case <-renewed:
	case <-time.After(time.Minute):
		t.Error("the lease was not renewed")
	}
	if r.Close(); reads.Load() != 1 || revoked.Load() != 1 || !slices.Contains(r.Credentials(), "made-up-token") {
		t.Errorf("%d leases were taken and %d revoked", reads.Load(), revoked.Load())
	}
	check(t, newResolver(t, "VAULT_ADDR="+address, "VAULT_TOKEN=made-up-token"), "vault:a/b/app#key", "invalid or has expired")
	check(t, newResolver(t, "VAULT_ADDR="+address), "vault:a/b/app#key", "no Vault token")
	check(t, newResolver(t), "vault:a/b/app#key", "VAULT_ADDR")
}

// The server is a stand-in that follows Infisical's documented API.
func TestInfisical(t *testing.T) {
	var logins atomic.Int32
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		place := r.URL.Path + "?" + r.URL.RawQuery
		switch {
		case r.URL.Path == "/api/v1/auth/universal-auth/login":
			logins.Add(1)
			if strings.TrimSpace(string(body)) == `{"clientId":"made-up-id","clientSecret":"made-up-right"}` {
				answer(w, 200, `{"accessToken": "made-up-token", "expiresIn": 60, "tokenType": "Bearer"}`)
			} else {
				answer(w, 401, fmt.Sprintf(`{"message": %q}`, "Invalid credentials: "+string(body)))
			}
		case r.Header.Get("Authorization") != "Bearer made-up-token":
			answer(w, 403, `{"error": "TokenError", "message": "Your token has expired"}`)
		case place == "/api/v4/secrets/KEY?environment=dev&projectId=p&secretPath=%2Fa%2Fb",
			place == "/api/v3/secrets/raw/OLD?environment=dev&secretPath=%2F&workspaceId=p":
			answer(w, 200, `{"secret": {"secretValue": "made-up-value"}}`)
		case strings.Contains(place, "/HIDDEN"):
			answer(w, 200, `{"secret": {"secretValue": "<hidden-by-infisical>", "secretValueHidden": true}}`)
		case strings.Contains(place, "/BAD"):
			answer(w, 422, `{"message": [{"code": "invalid"}]}`)
		default:
			answer(w, 404, `{"message": "not found"}`)
		}
	})
	vars := []string{"INFISICAL_DOMAIN=" + address + "/api", "INFISICAL_UNIVERSAL_AUTH_CLIENT_ID=made-up-id"}
	with := func(variable string) *Resolver { return newResolver(t, append(slices.Clone(vars), variable)...) }
	r := with("INFISICAL_UNIVERSAL_AUTH_CLIENT_SECRET=made-up-right")
	for from, cause := range map[string]string{
		"p/dev/a/b#KEY": "", "p/dev#OLD": "", "p/dev/#GONE": "no secret GONE", "p/dev#HIDDEN": "hides", "p/dev#BAD": "422", "p#KEY": "not a place",
	} {
		check(t, r, "infisical:"+from, cause)
	}
	check(t, with("INFISICAL_UNIVERSAL_AUTH_CLIENT_SECRET=made-up-wrong"), "infisical:p/dev#OLD", "Invalid credentials")
	check(t, with("INFISICAL_TOKEN=made-up-old"), "infisical:p/dev#OLD", "has expired")
	check(t, with("A=b"), "infisical:p/dev#OLD", "no credentials")
	if logins.Load() != 2 {
		t.Errorf("%d logins, want one for each identity", logins.Load())
	}
}
