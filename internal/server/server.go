// Package server speaks E2B's API on one address: the control plane, the plane
// of each sandbox, and the ports that sandboxes expose. It keeps teams apart and
// sandboxes to their lifetimes, and leaves isolation to a driver.
//
// Clients and sandboxes are both presumed hostile: every read of either is bounded.
package server

import (
	"crypto/subtle"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"paddock/internal/server/driver"
	"paddock/internal/server/store"
)

// Clock tells the time by which sandboxes live and die.
type Clock interface {
	Now() time.Time
	// AfterFunc calls f after d, unless stop is called first. It never calls f itself.
	AfterFunc(d time.Duration, f func()) (stop func() bool)
}

// SystemClock is the real Clock.
type SystemClock struct{}

// Now has no monotonic part, so that it compares with stored times.
func (SystemClock) Now() time.Time { return time.Now().UTC() }

// AfterFunc implements Clock.
func (SystemClock) AfterFunc(d time.Duration, f func()) func() bool { return time.AfterFunc(d, f).Stop }

// Config is what a Server is joined to.
type Config struct {
	Store  *store.Store
	Driver driver.Driver
	Clock  Clock
	Log    *slog.Logger
	// Key, if set, is one more key of the default team.
	Key string
	// Domain is what exposed ports are named under; empty means the host that the client used.
	Domain string
}

// Server is an http.Handler.
type Server struct {
	Config
	templates map[string]driver.Resources
	control   *http.ServeMux
	metrics   *metrics
	budgets   budgets

	mu        sync.Mutex
	sandboxes map[string]*sandbox
	closed    bool
}

// New takes up the sandboxes that an earlier server left.
func New(config Config) (*Server, error) {
	s := &Server{Config: config, templates: config.Driver.Templates(), sandboxes: map[string]*sandbox{}}
	s.budgets.used = map[string]int{}
	s.metrics, s.control = newMetrics(s), s.routes()
	return s, s.recover()
}

// ServeHTTP sends a request to its plane, and logs it without its query, which
// may hold a signature.
func (s *Server) ServeHTTP(plain http.ResponseWriter, r *http.Request) {
	began, w := time.Now(), &response{ResponseWriter: plain, status: http.StatusOK, account: account{budgets: &s.budgets}}
	plane := "control"
	id, port := addressed(r)
	control := http.NewResponseController(plain)
	if r.ContentLength != 0 && (port == envdPort || id == "") {
		// Before a refusal is sent, the body is waited for. Reading it moves this on.
		_ = control.SetReadDeadline(began.Add(2 * patience))
	}
	defer func() {
		_ = w.account.hold(0) // letting go always works
		// Nor is there an endless wait for the last bytes to be taken.
		_ = control.SetWriteDeadline(time.Now().Add(patience))
		s.metrics.count(plane, w.status)
		s.Log.Info("request", "plane", plane, "method", clip(r.Method), "path", clip(r.URL.Path), "sandbox", clip(id),
			"status", w.status, "ms", time.Since(began).Milliseconds(), "client", r.RemoteAddr)
	}()
	defer s.answerPanic(w, id)
	switch {
	case port != envdPort && id != "":
		plane = "port"
		s.serveExposed(w, r, id, port)
	case id != "" || r.URL.Path == "/files" || isRPC(r.URL.Path):
		plane = "sandbox"
		s.serveEnvd(w, r, id)
	default:
		s.control.ServeHTTP(w, r)
	}
}

func clip(unsafeText string) string { return unsafeText[:min(len(unsafeText), 200)] }

// team is who made a request.
type team struct {
	name  string
	quota store.Quota
}

// authenticate asks the store each time, so that a removed key stops at once.
func (s *Server) authenticate(r *http.Request) (team, error) {
	key := r.Header.Get("X-Api-Key")
	if bearer, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); ok && key == "" {
		key = bearer
	}
	if s.Key != "" && same(key, s.Key) {
		quota, err := s.Store.Quota(store.DefaultTeam)
		return team{store.DefaultTeam, quota}, err
	}
	found, err := s.Store.Find(key)
	if err != nil {
		return team{}, err
	}
	if found == nil {
		return team{}, refuse(unauthenticated, "the API key is missing or wrong; set E2B_API_KEY to one from `paddockd key add`")
	}
	return team{found.Team, found.Quota}, nil
}

// same compares secrets in constant time, whatever their lengths.
func same(given, wanted string) bool {
	return subtle.ConstantTimeCompare([]byte(store.Hash(given)), []byte(store.Hash(wanted))) == 1
}
