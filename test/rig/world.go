package rig

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// World is all that a machine can reach: a network with no way out, whose DNS
// server knows the names that the test has used. Any name will do, github.com
// too, and each gets an address of its own in 203.0.113.0/24.
type World struct {
	// CA signs the certificates of HTTPS servers. It is all that the machine's
	// system bundle holds. Programs with a bundle of their own, such as Node and
	// Java, must be told of CAFile, as they would be in a company.
	CA     *CA
	CAFile string

	m     *Machine
	ports atomic.Int32

	mu      sync.Mutex
	hosts   map[string][]netip.Addr
	last    netip.Addr
	queries []string
}

func canonical(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

func (w *World) lookUp(name string) []netip.Addr {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.hosts[canonical(name)]
}

// Address returns the first address of name, giving it one if it has none.
func (w *World) Address(name string) string {
	w.m.t.Helper()
	if address, err := netip.ParseAddr(name); err == nil {
		w.claim(address)
		return name
	}
	if known := w.lookUp(name); len(known) > 0 {
		return known[0].String()
	}
	w.m.needOwn("network")
	w.mu.Lock()
	w.last = w.last.Next()
	address := w.last.String()
	w.mu.Unlock()
	w.Point(name, address)
	return address
}

// Point makes name resolve to addresses from now on. They may be private or
// IPv6. Call it before serving under the name.
func (w *World) Point(name string, addresses ...string) {
	w.m.t.Helper()
	var parsed []netip.Addr
	for _, text := range addresses {
		address, err := netip.ParseAddr(text)
		w.m.check(err)
		w.claim(address)
		parsed = append(parsed, address)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hosts[canonical(name)] = parsed
}

// Queries returns the name in each DNS query so far, in lower case and without
// the final dot.
func (w *World) Queries() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.queries)
}

// Asked reports whether any DNS query has named name.
func (w *World) Asked(name string) bool { return slices.Contains(w.Queries(), canonical(name)) }

// Listen listens for TCP on "name:port" until the test ends.
func (w *World) Listen(hostPort string) net.Listener {
	w.m.t.Helper()
	w.m.needOwn("network")
	host, port, err := net.SplitHostPort(hostPort)
	w.m.check(err)
	address := net.JoinHostPort(w.Address(host), port)
	var listener net.Listener
	// A new IPv6 address cannot be bound until the kernel has got round to it.
	eventually(func() bool {
		err = within(w.m.kernel.world, func() (err error) {
			listener, err = net.Listen("tcp", address)
			return err
		})
		return !errors.Is(err, unix.EADDRNOTAVAIL) || !strings.HasPrefix(address, "[")
	})
	w.m.check(err)
	w.m.t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// HTTP serves plain HTTP on "name" (port 80) or "name:port".
func (w *World) HTTP(name string, handler http.Handler) *Server {
	w.m.t.Helper()
	host, hostPort := withPort(name, "80")
	return serveHTTP(w.m.t, w.Listen(hostPort), host, handler, nil)
}

// HTTPS serves HTTP/2 and HTTP/1.1 on "name" (port 443) or "name:port", with a
// certificate from the world's CA.
func (w *World) HTTPS(name string, handler http.Handler) *Server {
	w.m.t.Helper()
	host, _ := withPort(name, "443")
	return w.HTTPSWith(name, w.CA.ServerConfig(host), handler)
}

// HTTPSWith is HTTPS with other TLS settings, such as another CA's.
func (w *World) HTTPSWith(name string, config *tls.Config, handler http.Handler) *Server {
	w.m.t.Helper()
	host, hostPort := withPort(name, "443")
	return serveHTTP(w.m.t, w.Listen(hostPort), host, handler, config)
}

// TCP calls handle for each connection to "name:port", and then closes it.
func (w *World) TCP(hostPort string, handle func(net.Conn)) *Server {
	w.m.t.Helper()
	return serveStream(w.Listen(hostPort), handle)
}

func withPort(name, port string) (host, hostPort string) {
	if host, _, err := net.SplitHostPort(name); err == nil {
		return host, name
	}
	return name, net.JoinHostPort(name, port)
}

// Dial connects from within the world, as a proxy there would, to an address
// or a name. It suits any goroutine.
func (w *World) Dial(hostPort string) (net.Conn, error) {
	return w.dial(w.m.kernel.world, "tcp", hostPort)
}
