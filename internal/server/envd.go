package server

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"paddock/internal/server/driver"
	"paddock/internal/server/store"
)

const (
	// envdPort is where E2B's clients expect the daemon of a sandbox.
	envdPort = 49983
	// maxRequests bounds those in progress for one sandbox.
	maxRequests = 512
	maxPath     = 4096
)

// errAbsent has the words that the SDK looks for.
var errAbsent error = &failure{unavailable, "The sandbox was not found"}

// visit is one request to a running sandbox.
type visit struct {
	*Server
	w      http.ResponseWriter
	r      *http.Request
	record store.Sandbox
	run    *run
	// ctx ends when the client goes, or the sandbox is paused or killed.
	ctx context.Context
	// awake ends first in the latter cases.
	awake context.Context
}

// addressed returns the sandbox and port that a request's host, or else its headers, name.
func addressed(r *http.Request) (id string, port int) {
	label, _, _ := strings.Cut(strings.ToLower(r.Host), ".")
	number, id, _ := strings.Cut(label, "-")
	if port, err := strconv.Atoi(number); err == nil && isID(id) {
		return id, port
	}
	port, _ = strconv.Atoi(cmp.Or(r.Header.Get("E2b-Sandbox-Port"), strconv.Itoa(envdPort)))
	return r.Header.Get("E2b-Sandbox-Id"), port
}

// isID keeps a server that is called 10-0-0-5.example from passing for a sandbox.
func isID(text string) bool {
	digits, ok := strings.CutPrefix(text, "i")
	return ok && len(digits) == 20 && strings.Trim(digits, "0123456789abcdef") == ""
}

// enter runs f for a sandbox that is running, or that traffic may resume.
func (s *Server) enter(w http.ResponseWriter, r *http.Request, id string, admit func(*store.Sandbox) error, f func(*visit) error) error {
	v := &visit{Server: s, w: w, r: r}
	err := s.with(id, admit, func(b *sandbox) error {
		if err := s.rouse(b); err != nil {
			return err
		}
		v.record, v.run, v.awake = b.record, b.run, b.run.awake
		return nil
	})
	if known, ok := errors.AsType[*failure](err); ok && known.Code == notFound {
		return errAbsent
	} else if err != nil {
		return err
	}
	accountOf(w).team = v.record.Team
	places := v.run.requests
	if _, port := addressed(r); port != envdPort {
		places = v.run.visitors
	}
	select {
	case places <- struct{}{}:
		defer func() { <-places }()
	default:
		return refuse(exhausted, "the sandbox has %d requests in progress already", maxRequests)
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(v.awake, cancel)()
	v.ctx = ctx
	return f(v)
}

func (s *Server) rouse(b *sandbox) error {
	if !b.record.Paused {
		return s.boot(b)
	}
	if !b.record.AutoResume {
		return errAbsent
	}
	quota, err := s.Store.Quota(b.record.Team)
	if err != nil {
		return err
	}
	return s.resume(b, team{b.record.Team, quota}, defaultTimeout)
}

func (s *Server) serveEnvd(w http.ResponseWriter, r *http.Request, id string) {
	admit := func(record *store.Sandbox) error {
		if !same(r.Header.Get("X-Access-Token"), record.AccessToken) {
			return refuse(unauthenticated, "the access token is missing or wrong")
		}
		return nil
	}
	var err error
	switch path := r.URL.Path; {
	case path == "/health":
		err = s.health(w, id)
	case path == "/files" && r.URL.Query().Has("signature"):
		if id, err = s.signedBy(r, id); err == nil {
			err = s.enter(w, r, id, func(*store.Sandbox) error { return nil }, (*visit).transfer)
		}
	case id == "":
		err = refuse(unauthenticated, "the request has neither E2b-Sandbox-Id nor a signature")
	case path == "/files":
		err = s.enter(w, r, id, admit, (*visit).transfer)
	case isRPC(path):
		err = s.enter(w, r, id, admit, (*visit).rpc)
	default:
		err = refuse(unsupported, "%s is not supported by paddockd", clip(path))
	}
	if err != nil {
		s.fail(w, err)
	}
}

// health needs no token, so it wakes nothing.
func (s *Server) health(w http.ResponseWriter, id string) error {
	if s.with(id, func(*store.Sandbox) error { return nil }, func(b *sandbox) error {
		if b.record.Paused {
			return errAbsent
		}
		return nil
	}) != nil {
		return errAbsent
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func checkUser(name string) error {
	if name != "" && name != driver.User {
		return refuse(invalid, "the user %q is not supported by paddockd: a sandbox has only %q", clip(name), driver.User)
	}
	return nil
}

// inside makes a client's path absolute. Links are left to the sandbox's kernel view.
func inside(unsafePath string) (string, error) {
	full := unsafePath
	if full == "~" || strings.HasPrefix(full, "~/") {
		full = driver.Home + full[1:]
	} else if !strings.HasPrefix(full, "/") {
		full = driver.Home + "/" + full
	}
	if len(full) > maxPath || strings.Contains(full, "\x00") {
		return "", refuse(invalid, "the path %q is too long, or holds a NUL", clip(unsafePath))
	}
	var parts []string
	for part := range strings.SplitSeq(full, "/") {
		switch {
		case part == "" || part == ".":
		case part != "..":
			parts = append(parts, part)
		case len(parts) == 0:
			return "", refuse(invalid, "the path %q leaves the sandbox", clip(unsafePath))
		default:
			parts = parts[:len(parts)-1]
		}
	}
	return "/" + strings.Join(parts, "/"), nil
}
