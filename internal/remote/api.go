package remote

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"paddock/internal/fault"
	"paddock/internal/userenv"
)

// The variables that choose a server.
const (
	ServerVar   = "PADDOCK_SERVER"
	KeyVar      = "PADDOCK_API_KEY"
	TemplateVar = "PADDOCK_TEMPLATE"
)

const (
	// maxAnswer bounds a body or a frame from the server.
	maxAnswer = 4 << 20
	// callPatience allows for the boot of an emulated machine, or the pull of an image.
	callPatience = 5 * time.Minute
)

type object = map[string]any

// server is a paddockd, and a key to it.
type server struct {
	url, key string
	// exposed is set if what is sent crosses a network in clear text.
	exposed bool
	client  *http.Client
}

func serverOf(env userenv.Env) (*server, error) {
	text, key := env.Get(ServerVar), strings.TrimSpace(env.Get(KeyVar))
	at, err := url.Parse(text)
	switch {
	case text == "" || key == "":
		return nil, fault.New("the remote boundary needs "+ServerVar+" and "+KeyVar, "set them to a paddockd's URL, and to a key from `paddockd key add`")
	case err != nil || at.Scheme != "http" && at.Scheme != "https" || at.Host == "" || at.User != nil || at.RawQuery != "" || at.Fragment != "":
		return nil, fault.New(ServerVar+" is not a plain http or https URL", "set it as in https://paddock.example.com:7420")
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxResponseHeaderBytes = 64 << 10
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: 2 * keepalive}
	return &server{
		url: strings.TrimRight(text, "/"), key: key,
		exposed: at.Scheme == "http" && at.Hostname() != "localhost" && !net.ParseIP(at.Hostname()).IsLoopback(),
		// A redirect would take the key along.
		client: &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
	}, nil
}

// refusal is the server's own word that it will not do something.
type refusal struct {
	// code is an HTTP status, or one of Connect's names.
	code          string
	unsafeMessage string
}

func (r *refusal) Error() string { return fmt.Sprintf("the server says: %.500s", r.unsafeMessage) }

// refused reports whether err is a refusal with one of codes, or with any if there are none.
func refused(err error, codes ...string) bool {
	r, ok := errors.AsType[*refusal](err)
	for _, code := range codes {
		if ok && r.code == code {
			return true
		}
	}
	return ok && len(codes) == 0
}

// refusalIn returns nil for what is not in E2B's form, such as a proxy's page.
func refusalIn(body []byte) error {
	var answer struct {
		Code    any
		Message string
	}
	if json.Unmarshal(body, &answer) != nil || answer.Code == nil {
		return nil
	}
	return &refusal{fmt.Sprint(answer.Code), answer.Message}
}

// open sends a request, with headers as name and value in turn, and returns the body of a success.
func (s *server) open(ctx context.Context, method, route string, body []byte, headers ...string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, s.url+route, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := s.client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, failure.Err
	} else if err != nil {
		return nil, err
	}
	if response.StatusCode/100 == 2 {
		return response.Body, nil
	}
	defer response.Body.Close()
	said, _ := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	return nil, cmp.Or(refusalIn(said), fmt.Errorf("the answer has status %d, and is not paddockd's", response.StatusCode))
}

// call makes one exchange in JSON. Request and answer may be nil.
func (s *server) call(ctx context.Context, method, route string, request, answer any, headers ...string) error {
	var data []byte
	if request != nil {
		data, _ = json.Marshal(request) // maps of plain values
	}
	body, err := s.open(ctx, method, route, data, append(headers, "Content-Type", "application/json")...)
	if err != nil {
		return err
	}
	defer body.Close()
	if data, err = io.ReadAll(io.LimitReader(body, maxAnswer)); err != nil || answer == nil {
		return err
	}
	return json.Unmarshal(data, answer)
}

func (s *server) control(ctx context.Context, method, route string, request, answer any) error {
	ctx, cancel := context.WithTimeout(ctx, callPatience)
	defer cancel()
	return s.call(ctx, method, route, request, answer, "X-API-Key", s.key)
}

// box is one sandbox on a server.
type box struct {
	*server `json:"-"`
	ID      string `json:"sandboxID"`
	Token   string `json:"envdAccessToken"`
}

// create makes a sandbox that is paused, and not killed, when its lease runs out.
func (s *server) create(ctx context.Context, request object) (*box, error) {
	request["timeout"], request["autoPause"], request["autoPauseMemory"] = int(lease.Seconds()), true, false
	b := &box{server: s}
	// An interruption waits a little for the answer, without which the sandbox could not be removed.
	patient, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })()
	err := s.control(patient, http.MethodPost, "/v2/sandboxes", request, b)
	if err == nil && (b.ID == "" || len(b.ID) > 64 || strings.Trim(b.ID, "abcdefghijklmnopqrstuvwxyz0123456789") != "") {
		err = errors.New("the answer names no sandbox")
	}
	remedy := "check " + ServerVar + ", and that paddockd runs there"
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case err == nil:
		return b, nil
	case untrusted:
		remedy = "use a name that the server's certificate has, and have this machine trust its issuer: on Linux, SSL_CERT_FILE may name it"
	case refused(err, "401"):
		return nil, fault.New("the server does not take the key in "+KeyVar, "ask its operator for one from `paddockd key add`")
	case refused(err, "404"):
		remedy = "set " + TemplateVar + " to one of those"
	case refused(err):
		remedy = "change that, or ask the server's operator"
	}
	return nil, fault.Wrap(err, "cannot start a sandbox on "+s.url, remedy)
}

// connect resumes the sandbox if need be, renews its lease, and learns its token.
func (b *box) connect(ctx context.Context) error {
	var answer box
	err := b.control(ctx, http.MethodPost, "/v2/sandboxes/"+b.ID+"/connect", object{"timeout": int(lease.Seconds())}, &answer)
	if b.Token == "" {
		b.Token = answer.Token
	}
	return err
}

// hold renews the lease until release is called.
func (b *box) hold() (release func()) {
	ctx, release := context.WithCancel(context.Background())
	go func() {
		const every = lease / 8
		for pause(ctx, every) {
			try, cancel := context.WithTimeout(ctx, every)
			// The command's stream shows a server that is gone.
			_ = b.control(try, http.MethodPost, "/sandboxes/"+b.ID+"/timeout", object{"timeout": int(lease.Seconds())}, nil)
			cancel()
		}
	}()
	return release
}

func (b *box) kill(ctx context.Context) error {
	if err := b.control(ctx, http.MethodDelete, "/sandboxes/"+b.ID, nil, nil); !refused(err, "404") {
		return err
	}
	return nil
}

func (b *box) headers(more ...string) []string {
	return append([]string{"E2b-Sandbox-Id", b.ID, "X-Access-Token", b.Token}, more...)
}

// pause reports whether the wait ran its course.
func pause(ctx context.Context, wait time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(wait):
		return true
	}
}
