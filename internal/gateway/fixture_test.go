package gateway

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"paddock/internal/policy"
)

const patience = time.Minute

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

// fixture is a gateway whose resolver is a table, and whose connections end on
// loopback whatever address they are for.
type fixture struct {
	*Gateway
	t      *testing.T
	policy atomic.Pointer[policy.Policy]
	vars   map[string]string

	mu      sync.Mutex
	zone    map[string][]string
	servers map[string]string
	looked  []string
	dialled []string
	events  []Event
}

// newFixture also fails the test if the gateway leaves a goroutine behind.
func newFixture(t *testing.T, allowed ...string) *fixture {
	f := &fixture{t: t, vars: map[string]string{}, zone: map[string][]string{}, servers: map[string]string{}}
	f.allow(allowed...)
	f.Gateway = New(Config{
		Policy: f.policy.Load,
		Getenv: func(name string) string { return f.vars[name] },
		Report: func(event Event) {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.events = append(f.events, event)
		},
	})
	f.resolver.source, f.connect, f.lookupWait = fakeDNS{f: f}, f.route, patience
	f.own.list = func() ([]net.Addr, error) { return []net.Addr{&net.IPNet{IP: net.ParseIP("198.51.100.2")}}, nil }
	t.Cleanup(func() {
		f.cancel()
		f.Close()
		eventually(t, "the gateway's goroutines end", func() bool {
			stacks := make([]byte, 1<<20)
			return !bytes.Contains(stacks[:runtime.Stack(stacks, true)], []byte("gateway.(*Gateway)"))
		})
	})
	return f
}

// allow sets the policy. An entry that starts with "!" is a denial, and "?" and
// "*" stand for unlisted "ask" and "allow".
func (f *fixture) allow(entries ...string) {
	p := &policy.Policy{}
	for _, entry := range entries {
		switch denied, isDenial := strings.CutPrefix(entry, "!"); {
		case entry == "?":
			p.Network.Unlisted.Value = policy.UnlistedAsk
		case entry == "*":
			p.Network.Unlisted.Value = policy.UnlistedAllow
		case isDenial:
			p.Network.DeniedDomains = append(p.Network.DeniedDomains, must(policy.ParseHost(denied, policy.Origin{})))
		default:
			p.Network.AllowedDomains = append(p.Network.AllowedDomains, must(policy.ParseHost(entry, policy.Origin{})))
		}
	}
	f.policy.Store(p)
}

type fakeDNS struct {
	recordSource
	f *fixture
}

func (d fakeDNS) LookupNetIP(_ context.Context, _, host string) (addrs []netip.Addr, err error) {
	d.f.mu.Lock()
	defer d.f.mu.Unlock()
	d.f.looked = append(d.f.looked, host)
	for _, text := range d.f.zone[host] {
		addrs = append(addrs, netip.MustParseAddr(text))
	}
	if addrs == nil {
		return nil, &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
	}
	return addrs, nil
}

func (d fakeDNS) LookupTXT(context.Context, string) ([]string, error) {
	return []string{strings.Repeat("t", 600)}, nil
}

// route never answers for an address that has no server, as a firewall does not.
func (f *fixture) route(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	f.mu.Lock()
	f.dialled = append(f.dialled, to.String())
	local, ok := f.servers[to.String()]
	f.mu.Unlock()
	if !ok {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return connectTCP(ctx, netip.MustParseAddrPort(local))
}

func (f *fixture) listen() *net.TCPListener {
	listener := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	f.t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// host gives name an address with a server, as in ("a.test", "203.0.113.1:80").
func (f *fixture) host(name, at string, handle func(*net.TCPConn)) {
	listener := f.listen()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.zone[name] = append(f.zone[name], netip.MustParseAddrPort(at).Addr().String())
	f.servers[at] = listener.Addr().String()
	go func() {
		for conn, err := listener.AcceptTCP(); err == nil; conn, err = listener.AcceptTCP() {
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
}

func echo(conn *net.TCPConn) { _, _ = io.Copy(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}) }

func (f *fixture) dialTo(listener net.Listener) *net.TCPConn {
	conn, _ := must(net.Dial("tcp", listener.Addr().String())).(*net.TCPConn)
	_ = conn.SetDeadline(time.Now().Add(patience))
	f.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// open connects as a client inside does, to a name or an address.
func (f *fixture) open(host string, port uint16) *net.TCPConn {
	addr, err := netip.ParseAddr(host)
	if err != nil {
		addr = f.names.address(host)
	}
	listener := f.listen()
	// Connecting first keeps a quick reset from failing the dial itself.
	conn := f.dialTo(listener)
	f.ServeRedirected(listener, func(*net.TCPConn) (netip.AddrPort, error) { return netip.AddrPortFrom(addr, port), nil })
	return conn
}

// echoes reports whether text comes back on conn.
func echoes(conn net.Conn, text string) bool {
	back := make([]byte, len(text))
	_, _ = io.WriteString(conn, text)
	_, err := io.ReadFull(conn, back)
	return err == nil && string(back) == text
}

func (f *fixture) seen(list *[]string) []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(*list)
}

func (f *fixture) wantEvent(target string, allow bool, text string) {
	f.t.Helper()
	eventually(f.t, "an event for "+target+" with "+text, func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		return slices.ContainsFunc(f.events, func(e Event) bool {
			all := e.Decision.Rule + e.Detail
			if e.Err != nil {
				all += e.Err.Error()
			}
			return e.Target() == target && e.Decision.Allow == allow && strings.Contains(all, text)
		})
	})
}
