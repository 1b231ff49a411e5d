package intercept

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"paddock/internal/fault"
	"paddock/internal/journal"
)

const (
	// maxJudged bounds a body that a Scope reads, and the answer to its question.
	maxJudged   = 1 << 20
	askPatience = 30 * time.Second
)

// Request is a request as a Secret's Scope sees it. All of it is hostile.
type Request interface {
	Line() (method, host, rawTarget string)
	// Body returns the whole body, unless it is long or packed.
	Body() ([]byte, error)
	// SetJSON replaces the body, so that the server reads just what was judged.
	SetJSON(body []byte)
	// Ask makes a request of the Scope's own to the same server, with the secret
	// as a bearer token. The sandbox sees nothing of it.
	Ask(method, path string, json []byte) ([]byte, error)
}

func (s *Secret) value() string {
	if s.Fetch != nil {
		return s.Fetch()
	}
	return s.Value
}

// applyScopes takes out the stand-ins that this request may not use. It then
// goes as a stranger's would, so that what is public stays within reach.
func (x *exchange) applyScopes() {
	for i := range x.Secrets {
		secret := &x.Secrets[i]
		if secret.Scope == nil || !x.secure || !secret.pinned(x.target.Host, x.target.Port) {
			continue
		}
		carriers := carriersOf(x.out.Header, secret.StandIn)
		if carriers == nil {
			continue
		}
		err := fault.New("the login for "+secret.Name+" could not be had", secret.Renew)
		if secret.value() != "" {
			err = secret.Scope(scoped{x, secret})
		}
		if err == nil {
			x.login = secret
			dropOverrides(x.out.Header)
			continue
		}
		for _, name := range carriers {
			delete(x.out.Header, name)
		}
		x.withheld = err
		x.Record(journal.Event{
			Kind: journal.KindSecret, Decision: journal.Deny, Target: secret.Name, Rule: err.Error(), Detail: x.summary() + " on " + x.address(),
		})
	}
}

func carriersOf(h http.Header, standIn string) (names []string) {
	for name, values := range h {
		if slices.ContainsFunc(values, func(value string) bool {
			_, plain, _ := basicCredentials(value)
			return strings.Contains(value, standIn) || strings.Contains(plain, standIn)
		}) {
			names = append(names, name)
		}
	}
	return names
}

// dropOverrides leaves the server no other method, path or user than was judged.
func dropOverrides(h http.Header) {
	for name := range h {
		switch strings.ToLower(strings.ReplaceAll(name, "_", "-")) {
		case "x-http-method-override", "x-http-method", "x-method-override", "x-original-url", "x-rewrite-url", "sudo":
			delete(h, name)
		}
	}
}

// explainStatus answers in the server's place if that turned the request down
// for want of a login which paddock kept back.
func (x *exchange) explainStatus(status int) error {
	if x.login != nil && status == http.StatusUnauthorized {
		x.Notify(fmt.Sprintf("%s did not accept your login; %s", x.address(), x.login.Renew))
	}
	if x.withheld == nil || status != http.StatusUnauthorized && status != http.StatusForbidden && status != http.StatusNotFound {
		return nil
	}
	// After a 401 git would ask for a password rather than show the text.
	return &refusal{
		status: max(status, http.StatusForbidden), reason: "it went without your login, as " + x.withheld.Error(), remedy: fault.Remedy(x.withheld),
		json: !strings.HasPrefix(x.in.UserAgent(), "git/"),
	}
}

type scoped struct {
	x      *exchange
	secret *Secret
}

func (s scoped) Line() (method, host, rawTarget string) {
	return s.x.in.Method, s.x.target.Host, s.x.rawTarget
}

func (s scoped) Body() ([]byte, error) {
	out := s.x.out
	if out.Body == nil || out.Header.Get("Content-Encoding") != "" {
		return nil, errors.New("its body is missing or packed")
	}
	body, err := io.ReadAll(io.LimitReader(out.Body, maxJudged+1))
	out.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body), out.Body))
	if len(body) > maxJudged {
		return nil, errors.New("its body is longer than 1 MiB")
	}
	return body, err
}

func (s scoped) SetJSON(body []byte) {
	out := s.x.out
	out.Body, out.ContentLength, out.Trailer = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	out.Header.Del("Content-Length")
	out.Header.Set("Content-Type", "application/json")
}

func (s scoped) Ask(method, path string, json []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(s.x.out.Context(), askPatience)
	defer cancel()
	address := url.URL{Scheme: "https", Host: s.x.address(), Path: path}
	request, err := http.NewRequestWithContext(ctx, method, address.String(), bytes.NewReader(json))
	if err != nil {
		return nil, err
	}
	request.Host = s.x.in.Host
	request.Header = http.Header{
		"Authorization": {"Bearer " + s.secret.value()}, "Content-Type": {"application/json"}, "User-Agent": {"paddock"},
	}
	response, err := s.x.upstream.RoundTrip(request)
	if err != nil {
		return nil, explain(err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the server answered %d", response.StatusCode)
	}
	return io.ReadAll(io.LimitReader(response.Body, maxJudged))
}
