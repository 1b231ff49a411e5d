package cloud

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"paddock/internal/fault"
)

const (
	googleTokenHost = "oauth2.googleapis.com"
	googleSignIn    = "sign in outside the sandbox with `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS"
	maxTokenBody    = 1 << 20
	modelVerbs      = "rawPredict streamRawPredict generateContent streamGenerateContent countTokens embedContent predict"
)

// googleLogin is a file of Application Default Credentials.
type googleLogin struct {
	Type         string `json:"type"`
	ClientID     string `json:"client_id"`
	ClientSecret string `json:"client_secret"`
	RefreshToken string `json:"refresh_token"`
	QuotaProject string `json:"quota_project_id,omitempty"`
	Email        string `json:"client_email,omitempty"`
	Key          string `json:"private_key,omitempty"`
	KeyID        string `json:"private_key_id,omitempty"`
	TokenURI     string `json:"token_uri,omitempty"`
}

func lendVertex(h Host, dir string) (*Loan, error) {
	loan := &Loan{
		Hosts:   []string{"aiplatform.googleapis.com:443", googleTokenHost + ":443"},
		StandIn: "ya29." + rand.Text(), File: dir + "/google-credentials.json",
		Env: h.passed("CLAUDE_CODE_USE_VERTEX", "GOOGLE_GENAI_USE_VERTEXAI", "ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT",
			"CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION", "VERTEX_LOCATION", "VERTEX_REGION_*"),
		Check: func() error { _, err := h.googleLogin(); return err },
	}
	for _, region := range h.passed("CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION", "VERTEX_LOCATION", "VERTEX_REGION_*") {
		if err := checkRegion(region); err != nil {
			return nil, err
		}
		if host := region + "-aiplatform.googleapis.com:443"; region != "" && region != "global" && !slices.Contains(loan.Hosts, host) {
			loan.Hosts = append(loan.Hosts, host)
		}
	}
	// Google's libraries trade this for an access token, and get the stand-in again.
	loan.Data, _ = json.Marshal(googleLogin{Type: "authorized_user", ClientID: "paddock", ClientSecret: "none", RefreshToken: loan.StandIn})
	loan.Env["GOOGLE_APPLICATION_CREDENTIALS"], loan.Env["METADATA_SERVER_DETECTION"] = loan.File, "none"
	token := renewed(h.googleToken)
	loan.Sign = func(out *http.Request, target string) (Signed, error) {
		if out.URL.Hostname() == googleTokenHost {
			return answerRefresh(out, loan.StandIn)
		}
		if !strings.Contains(out.Header.Get("Authorization"), loan.StandIn) {
			return Signed{}, nil
		}
		if !callsVertex(out.Method, plainPath(target)) {
			return Signed{}, errors.New("your Google login is lent only for calling models")
		}
		real, err := token()
		if err != nil {
			return Signed{}, err
		}
		out.Header.Set("Authorization", "Bearer "+real.token)
		if real.quotaProject != "" {
			out.Header.Set("X-Goog-User-Project", real.quotaProject)
		}
		return Signed{Sent: []string{real.token}}, nil
	}
	return loan, nil
}

func callsVertex(method, path string) bool {
	verb := path[strings.LastIndex(path, ":")+1:]
	model := strings.Contains(path, "/publishers/") && slices.Contains(strings.Fields(modelVerbs), verb)
	return method == http.MethodPost && (model || strings.HasSuffix(path, "/endpoints/openapi/chat/completions"))
}

func answerRefresh(out *http.Request, standIn string) (Signed, error) {
	body, err := holdBody(out, maxTokenBody)
	if err != nil || !bytes.Contains(body, []byte(standIn)) {
		return Signed{}, err
	}
	return Signed{Answer: fmt.Appendf(nil, `{"access_token":%q,"token_type":"Bearer","expires_in":3599}`, standIn)}, nil
}

func (h Host) googleLogin() (login googleLogin, err error) {
	folder := cmp.Or(h.Env.Get("CLOUDSDK_CONFIG"), filepath.Join(h.Env.Home, ".config/gcloud"))
	file := cmp.Or(h.Env.Get("GOOGLE_APPLICATION_CREDENTIALS"), filepath.Join(folder, "application_default_credentials.json"))
	text, err := h.read(file)
	if err == nil && json.Unmarshal(text, &login) != nil {
		err = errors.New(h.Env.Tilde(file) + " is not valid JSON")
	}
	if err != nil {
		return login, fault.Wrap(err, "cannot read your Google login", cmp.Or(fault.Remedy(err), googleSignIn))
	}
	return login, nil
}

type googleAccess struct{ token, quotaProject string }

func (h Host) googleToken() (googleAccess, time.Time, error) {
	login, err := h.googleLogin()
	if err != nil {
		return googleAccess{}, time.Time{}, err
	}
	access, address := googleAccess{quotaProject: login.QuotaProject}, cmp.Or(login.TokenURI, "https://"+googleTokenHost+"/token")
	var until time.Time
	switch login.Type {
	case "service_account":
		var assertion string
		if assertion, err = login.assertion(address); err == nil {
			access.token, until, err = h.trade(address, url.Values{"grant_type": {"urn:ietf:params:oauth:grant-type:jwt-bearer"}, "assertion": {assertion}})
		}
	case "authorized_user":
		access.token, until, err = h.trade(address, url.Values{
			"grant_type": {"refresh_token"}, "refresh_token": {login.RefreshToken}, "client_id": {login.ClientID}, "client_secret": {login.ClientSecret},
		})
	default:
		var printed []byte
		printed, err = h.output("gcloud", "auth", "application-default", "print-access-token")
		access.token = strings.TrimSpace(string(printed))
	}
	if err == nil && access.token == "" {
		err = errors.New("the answer holds none")
	}
	if err != nil {
		return access, until, fault.Wrap(err, "cannot get an access token from Google", googleSignIn)
	}
	return access, until, nil
}

// assertion returns a JWT that the service account has signed.
func (l googleLogin) assertion(audience string) (string, error) {
	var key *rsa.PrivateKey
	if block, _ := pem.Decode([]byte(l.Key)); block != nil {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		key, _ = parsed.(*rsa.PrivateKey)
	}
	if key == nil {
		return "", errors.New("the service account's private_key is not an RSA key")
	}
	encode := func(fields map[string]any) string {
		text, _ := json.Marshal(fields)
		return base64.RawURLEncoding.EncodeToString(text)
	}
	now := time.Now().Unix()
	signed := encode(map[string]any{"alg": "RS256", "typ": "JWT", "kid": l.KeyID}) + "." + encode(map[string]any{
		"iss": l.Email, "aud": audience, "iat": now, "exp": now + 3600, "scope": "https://www.googleapis.com/auth/cloud-platform",
	})
	sum := sha256.Sum256([]byte(signed))
	signature, err := rsa.SignPKCS1v15(nil, key, crypto.SHA256, sum[:])
	return signed + "." + base64.RawURLEncoding.EncodeToString(signature), err
}

func (h Host) trade(address string, form url.Values) (token string, until time.Time, err error) {
	if !strings.HasPrefix(address, "https://") {
		return "", until, errors.New("token_uri is not an https address")
	}
	client := http.Client{
		Timeout:       patience,
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: h.Roots(), MinVersion: tls.VersionTLS12}},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.PostForm(address, form) //nolint:noctx // the client has a time limit
	if err != nil {
		return "", until, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return "", until, fmt.Errorf("it answered %d", response.StatusCode)
	}
	var answer struct {
		Token   string `json:"access_token"`
		Seconds int    `json:"expires_in"`
	}
	err = json.NewDecoder(io.LimitReader(response.Body, maxTokenBody)).Decode(&answer)
	return answer.Token, time.Now().Add(time.Duration(answer.Seconds) * time.Second), err
}
