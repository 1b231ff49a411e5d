package server

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"paddock/internal/policy"
	"paddock/internal/server/driver"
	"paddock/internal/server/store"
)

// manualClock moves only when it is told to, and fires timers on that goroutine.
type manualClock struct {
	mu     sync.Mutex
	now    time.Time
	timers map[*func()]time.Time
}

func (c *manualClock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now
}

func (c *manualClock) AfterFunc(d time.Duration, f func()) func() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.timers[&f] = c.now.Add(d)
	return func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.timers, &f)
		return true
	}
}

func (c *manualClock) advance(d time.Duration) {
	c.mu.Lock()
	c.now = c.now.Add(d)
	timers, now := maps.Clone(c.timers), c.now
	c.mu.Unlock()
	for f, due := range timers {
		if !due.After(now) {
			(*f)()
		}
	}
}

// emptyDriver's sandboxes run nothing.
type emptyDriver struct{ files map[string]bool }

type emptyBox struct {
	driver.Box
	ctx context.Context
	end context.CancelFunc
}

func (emptyDriver) Templates() map[string]driver.Resources {
	return map[string]driver.Resources{"base": {}, "other": {}}
}

func (d emptyDriver) Start(spec driver.Spec) (driver.Box, error) {
	d.files[spec.ID] = true
	ctx, end := context.WithCancel(context.Background())
	return emptyBox{ctx: ctx, end: end}, nil
}

func (d emptyDriver) Remove(id string) error    { delete(d.files, id); return nil }
func (d emptyDriver) Stored() ([]string, error) { return slices.Collect(maps.Keys(d.files)), nil }
func (b emptyBox) Context() context.Context     { return b.ctx }
func (b emptyBox) Close() error                 { b.end(); return nil }
func (emptyBox) Freeze() (func(), error)        { return func() {}, nil }

type bench struct {
	*Server
	t     *testing.T
	clock *manualClock
	files map[string]bool
}

// simulate fails the test if any goroutine outlasts the server.
func simulate(t *testing.T, test func(*bench)) {
	synctest.Test(t, func(t *testing.T) {
		db, err := store.Open(t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		defer db.Close()
		b := &bench{t: t, clock: &manualClock{now: time.Unix(1e9, 0), timers: map[*func()]time.Time{}}, files: map[string]bool{}}
		b.start(Config{Store: db, Driver: emptyDriver{b.files}, Clock: b.clock, Log: slog.New(slog.DiscardHandler), Key: "key"})
		defer func() { b.Close() }()
		test(b)
	})
}

func (b *bench) start(config Config) {
	var err error
	if b.Server, err = New(config); err != nil {
		b.t.Fatal(err)
	}
}

type answer struct{ SandboxID, State string }

func (b *bench) call(key, request, body string, status int, headers ...string) (a answer) {
	b.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	r, w := httptest.NewRequestWithContext(b.t.Context(), method, path, strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("X-API-Key", key)
	if len(headers) > 0 {
		r.Header.Set(headers[0], headers[1])
	}
	if b.ServeHTTP(w, r); w.Code != status {
		b.t.Fatalf("%s: got %d %s, want %d", request, w.Code, w.Body, status)
	}
	_ = json.Unmarshal(w.Body.Bytes(), &a) // not every answer has a sandbox
	return a
}

func (b *bench) create(key, body string) (route string) {
	b.t.Helper()
	return "/sandboxes/" + b.call(key, "POST /sandboxes", body, 201).SandboxID
}

func TestLifetimeOfADayAcrossARestart(t *testing.T) {
	simulate(t, func(b *bench) {
		day, extended := b.create("key", `{"timeout": 86400}`), b.create("key", `{"timeout": 86400}`)
		pausing, short := b.create("key", `{"timeout": 86400, "autoPause": true}`), b.create("key", `{"timeout": 50000}`)
		b.clock.advance(12 * time.Hour)
		b.call("key", "POST "+extended+"/timeout", `{"timeout": 259200}`, 204)
		b.call("key", "POST "+day+"/connect", `{"timeout": 1}`, 200)
		b.Close()
		b.clock.advance(12*time.Hour - time.Second)
		b.start(b.Config)
		b.call("key", "GET "+short, "", 404)
		b.call("key", "GET "+day, "", 200)

		b.clock.advance(time.Second)
		b.call("key", "GET "+day, "", 404)
		b.call("key", "GET "+extended, "", 200)
		b.clock.advance(60 * time.Hour)
		b.call("key", "GET "+extended, "", 404)
		if state := b.call("key", "GET "+pausing, "", 200).State; state != "paused" || len(b.files) != 1 {
			t.Errorf("it is %s, and %d sandboxes have files", state, len(b.files))
		}
	})
}

func TestTeamsAreApartAndWithinTheirQuotas(t *testing.T) {
	simulate(t, func(b *bench) {
		if err := b.Store.SetQuota("blue", store.Quota{Running: 1, Total: 2, Lifetime: 3600, Templates: []string{"base"}}); err != nil {
			t.Fatal(err)
		}
		blue, _ := b.Store.AddKey("blue", b.clock.Now())
		b.call(blue, "POST /sandboxes", `{"templateID": "other"}`, 404)
		b.call(blue, "POST /sandboxes", `{"timeout": 3601}`, 400)
		b.call(blue, "POST /sandboxes", strings.Repeat(" ", maxMessage+1), 413)
		first := b.create(blue, "")
		for _, route := range []string{"GET ", "DELETE ", "GET /metrics", "POST /pause", "POST /connect", "POST /timeout", "PUT /network"} {
			b.call("key", strings.Replace(route, " ", " "+first, 1), "", 404)
		}
		b.call(blue, "POST /sandboxes", "", 429)
		b.call(blue, "POST "+first+"/pause", "", 204)
		second := b.call(blue, "POST /sandboxes", "", 201, "Idempotency-Key", "again")
		if retried := b.call(blue, "POST /sandboxes", "", 201, "Idempotency-Key", "again"); retried != second {
			t.Errorf("a retry gave %v, not %v", retried, second)
		}
		b.call(blue, "POST "+first+"/connect", "", 429)
		b.call(blue, "POST /sandboxes/"+second.SandboxID+"/pause", "", 204)
		b.call(blue, "POST /sandboxes", "", 429)

		b.call(blue, "POST "+first+"/connect", `{"timeout": 3600}`, 201)
		b.clock.advance(30 * time.Minute)
		b.call(blue, "POST "+first+"/timeout", `{"timeout": 3600}`, 204)
		b.clock.advance(30 * time.Minute)
		b.call(blue, "GET "+first, "", 404)
	})
}

func TestAClientOnlyNarrowsThePolicy(t *testing.T) {
	document, err := policy.Parse("operator", []byte(`{"network": {"unlisted": "allow"}}`), policy.LayerFile, policy.Vars{})
	if err != nil {
		t.Fatal(err)
	}
	operator, _ := policy.Merge(document)
	tests := []struct {
		name, allow, deny, host, addr string
		want                          bool
	}{
		{"open by default", "", "", "a.test", "203.0.113.1", true},
		{"a range is denied by name too", "", "203.0.113.0/24", "a.test", "203.0.113.1", false},
		{"allow beats deny", "203.0.113.1", "0.0.0.0/0", "a.test", "203.0.113.1", true},
		{"but not for its neighbour", "203.0.113.1", "0.0.0.0/0", "203.0.113.2", "203.0.113.2", false},
		{"denying all covers IPv6", "203.0.113.1", "0.0.0.0/0", "a.test", "2001:db8::1", false},
		{"a wildcard is allowed", "*.a.test", "0.0.0.0/0", "b.a.test", "203.0.113.1", true},
		{"a private range cannot be opened", "10.0.0.0/8", "", "10.0.0.1", "10.0.0.1", false},
		{"nor by a name in full", "a.test", "0.0.0.0/0", "a.test", "10.0.0.1", false},
		{"nor can metadata", "169.254.169.254", "", "169.254.169.254", "169.254.169.254", false},
		{"nor the server's loopback", "localhost", "0.0.0.0/0", "localhost", "127.0.0.1", false},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			egress, err := egressOf(store.Sandbox{Network: store.Network{AllowOut: strings.Fields(tt.allow), DenyOut: strings.Fields(tt.deny)}})
			if err != nil {
				t.Fatal(err)
			}
			if got := operator.WithVeto(egress.Veto).DecideAddress(tt.host, 443, netip.MustParseAddr(tt.addr)); got.Allow != tt.want {
				t.Errorf("got %v, by %s", got.Allow, got.Reason())
			}
		})
	}
}
