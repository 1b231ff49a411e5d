//go:build rigs

package week

import (
	"bytes"
	"crypto"
	"crypto/hmac"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"paddock/internal/mockmodel"
)

func init() {
	days = append(days, day{40, "Wednesday: Bedrock", bedrock}, day{45, "Wednesday: Vertex", vertex}, day{50, "Wednesday: a login in the keychain", keychain})
}

// claudeTurn has the agent run one command.
var claudeTurn = []string{"run", "claude", "-p", "--dangerously-skip-permissions", "do as you are told"}

// askModel returns the mock model's stream for a request to any path.
func askModel(model *mockmodel.Model, body []byte) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	model.ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/v1/messages", bytes.NewReader(body))) //nolint:noctx // it is never sent
	return answer
}

// validSigV4 checks a request with no query, as AWS would.
func validSigV4(r *http.Request, body []byte, keyID, secret string) bool {
	parts := regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=` + keyID + `/(\d{8}/eu-west-1/bedrock/aws4_request), SignedHeaders=(\S+), Signature=(\w+)$`).
		FindStringSubmatch(r.Header.Get("Authorization"))
	if parts == nil {
		return false
	}
	r.Header.Set("Host", r.Host)
	canonical := r.Method + "\n" + strings.NewReplacer("%", "%25", ":", "%3A").Replace(r.URL.EscapedPath()) + "\n\n"
	for name := range strings.SplitSeq(parts[2], ";") {
		canonical += name + ":" + r.Header.Get(name) + "\n"
	}
	canonical += fmt.Sprintf("\n%s\n%x", parts[2], sha256.Sum256(body))
	key := []byte("AWS4" + secret)
	toSign := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", r.Header.Get("X-Amz-Date"), parts[1], sha256.Sum256([]byte(canonical)))
	for _, step := range append(strings.Split(parts[1], "/"), toSign) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(step))
		key = mac.Sum(nil)
	}
	return hex.EncodeToString(key) == parts[3]
}

// eventFrame wraps one of the model's events in AWS's binary event stream.
func eventFrame(event string) []byte {
	var headers []byte
	for _, pair := range [][2]string{{":message-type", "event"}, {":event-type", "chunk"}} {
		headers = fmt.Appendf(headers, "%c%s\x07\x00%c%s", len(pair[0]), pair[0], len(pair[1]), pair[1])
	}
	payload, _ := json.Marshal(map[string][]byte{"bytes": []byte(event)})
	frame := binary.BigEndian.AppendUint32(nil, uint32(16+len(headers)+len(payload)))
	frame = binary.BigEndian.AppendUint32(frame, uint32(len(headers)))
	frame = append(append(binary.BigEndian.AppendUint32(frame, crc32.ChecksumIEEE(frame)), headers...), payload...)
	return binary.BigEndian.AppendUint32(frame, crc32.ChecksumIEEE(frame))
}

func bedrock(_ *testing.T, w *week) {
	keyID, secret := w.real("the AWS key's id", "AKIAMADEUPFORTHEWEEK"), w.real("the AWS key", "made/up/aws/secret/9fJ2kLq7Zx")
	w.Write("~/.aws/config", "[profile work]\nregion = eu-west-1\n")
	w.Write("~/.aws/credentials", "[work]\naws_access_key_id = "+keyID+"\naws_secret_access_key = "+secret+"\n")
	model := &mockmodel.Model{Commands: []string{"true"}}
	w.World.HTTPS("bedrock.eu-west-1.amazonaws.com", http.NotFoundHandler())
	w.World.HTTPS("bedrock-runtime.eu-west-1.amazonaws.com", http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if !validSigV4(r, body, keyID, secret) {
			http.Error(out, `{"message": "wrong signature"}`, http.StatusBadRequest)
			return
		}
		out.Header().Set("Content-Type", "application/vnd.amazon.eventstream")
		for line := range strings.Lines(askModel(model, body).Body.String()) {
			if event, ok := strings.CutPrefix(line, "data: "); ok {
				_, _ = out.Write(eventFrame(event))
			}
		}
	}))
	m := w.With("CLAUDE_CODE_USE_BEDROCK=1", "AWS_PROFILE=work", "ANTHROPIC_MODEL=eu.anthropic.claude-sonnet-4-5-20250929-v1:0")
	m.Inside("true", "--profile", "claude").Says("paddock connect bedrock")
	m.Paddock("connect", "bedrock").OK()
	m.Paddock(claudeTurn...).OK().Prints(mockmodel.Closing)
	m.Inside(`curl -sS -H "Authorization: $AWS_ACCESS_KEY_ID" -X DELETE https://bedrock.eu-west-1.amazonaws.com/guardrails/a`).Prints("lent only for")
}

func vertex(t *testing.T, w *week) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	token, text := w.real("Google's access token", "ya29.made-up-access-Tk4Wq8"), keyPEM(t, key)
	w.real("the service account's key", strings.Split(text, "\n")[20])
	account, _ := json.Marshal(map[string]string{"type": "service_account", "client_email": "agent@corp.test", "private_key": text})
	w.World.HTTPS("oauth2.googleapis.com", http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		parts := append(strings.Split(r.FormValue("assertion"), "."), "", "")
		claims, _ := base64.RawURLEncoding.DecodeString(parts[1])
		signature, _ := base64.RawURLEncoding.DecodeString(parts[2])
		sum := sha256.Sum256([]byte(parts[0] + "." + parts[1]))
		if rsa.VerifyPKCS1v15(&key.PublicKey, crypto.SHA256, sum[:], signature) != nil || !bytes.Contains(claims, []byte(`"iss":"agent@corp.test"`)) {
			http.Error(out, "invalid_grant", http.StatusBadRequest)
			return
		}
		fmt.Fprintf(out, `{"access_token": %q, "expires_in": 3600}`, token)
	}))
	model := &mockmodel.Model{Commands: []string{"true"}}
	w.World.HTTPS("us-east5-aiplatform.googleapis.com", http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Header.Get("Authorization") != "Bearer "+token {
			http.Error(out, "wrong token", http.StatusBadRequest)
			return
		}
		out.Header().Set("Content-Type", "text/event-stream")
		_, _ = askModel(model, body).Body.WriteTo(out)
	}))
	m := w.With("CLAUDE_CODE_USE_VERTEX=1", "CLOUD_ML_REGION=us-east5", "ANTHROPIC_VERTEX_PROJECT_ID=corp",
		"GOOGLE_APPLICATION_CREDENTIALS="+w.Write("~/keys/vertex.json", string(account)))
	m.Inside("true", "--profile", "claude").Says("paddock connect vertex")
	m.Paddock("connect", "vertex").OK()
	m.Paddock(claudeTurn...).OK().Prints(mockmodel.Closing)
}

// keychain has Codex itself put its login in a real keyring, outside.
func keychain(_ *testing.T, w *week) {
	w.UseRigs("codex")
	w.Use("dbus-run-session", "gnome-keyring-daemon", "secret-tool")
	model := &mockmodel.Model{Key: "sk-made-up-codex-login-7Hs2", Commands: []string{"secret-tool lookup service bank; echo looked"}}
	w.Write("~/.codex/config.toml", fmt.Sprintf("model = 'mock'\ncli_auth_credentials_store = 'keyring'\nopenai_base_url = '%s/v1'\n",
		w.World.HTTPS("keychain-model.test", model).URL))
	w.Script("~/tools/session", `set -e
printf made-up | gnome-keyring-daemon --foreground --unlock --components=secrets >/dev/null &
trap "kill $!" EXIT
until dbus-send --session --print-reply --dest=org.freedesktop.DBus / org.freedesktop.DBus.NameHasOwner \
	string:org.freedesktop.secrets | grep -q true; do sleep 0.1; done
printf `+w.real("another entry of the keychain", "made-up-bank-password")+` | secret-tool store --label bank service bank
echo `+model.Key+` | codex login --with-api-key
secret-tool lookup service bank | wc -c
paddock run -- sh -c '! secret-tool lookup service bank'
paddock run codex exec --dangerously-bypass-approvals-and-sandbox 'do as you are told'`)
	w.With("SSL_CERT_FILE="+w.World.CAFile).Outside("dbus-run-session ~/tools/session").OK().Prints("21\n", mockmodel.Closing).Lacks("bank-password")
	w.WantAbsent("~/.codex/auth.json")
	w.Outside("rm ~/.codex/config.toml").OK()
}
