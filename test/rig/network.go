package rig

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
)

// The two ends of the link between a machine and its world.
const (
	// MachineAddress is the machine's address as the world sees it.
	MachineAddress = "198.51.100.2"
	// RouterAddress is the machine's default route and its DNS server.
	RouterAddress = "198.51.100.1"

	machineAddress6, routerAddress6 = "2001:db8:ffff::2", "2001:db8:ffff::1"
)

// Listen listens on the machine, outside any sandbox, until the test ends:
// ("tcp", "127.0.0.1:0"), ("unix", "~/agent.sock") or ("unix", "@abstract").
func (m *Machine) Listen(network, address string) net.Listener {
	m.t.Helper()
	var listener net.Listener
	listen := func(address string) (err error) {
		listener, err = net.Listen(network, address)
		return err
	}
	if strings.HasPrefix(network, "unix") && !strings.HasPrefix(address, "@") {
		m.change(address, func(path string) error {
			if err := listen(path); err != nil {
				return err
			}
			return os.Chmod(path, 0o666)
		})
		if socket, ok := listener.(*net.UnixListener); ok {
			socket.SetUnlinkOnClose(false) // Close would look for it in the suite's view
		}
	} else {
		m.Admin(func() error { return listen(address) })
	}
	m.t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// ServeHTTP serves plain HTTP on a new port of the machine's 127.0.0.1.
func (m *Machine) ServeHTTP(handler http.Handler) *Server {
	m.t.Helper()
	return serveHTTP(m.t, m.Listen("tcp", "127.0.0.1:0"), "localhost", handler, nil)
}

// ServeTCP calls handle for each connection to what Listen would listen on.
func (m *Machine) ServeTCP(network, address string, handle func(net.Conn)) *Server {
	m.t.Helper()
	return serveStream(m.Listen(network, address), handle)
}

// Dial connects from the machine, outside any sandbox, to an address or to a
// name of its world's. Unlike other methods it suits any goroutine.
func (m *Machine) Dial(network, address string) (net.Conn, error) {
	return m.World.dial(m.kernel.network, network, address)
}

func (w *World) dial(from *os.File, network, address string) (conn net.Conn, err error) {
	if host, port, err := net.SplitHostPort(address); err == nil {
		if _, err := netip.ParseAddr(host); err != nil {
			known := w.lookUp(host)
			if len(known) == 0 {
				return nil, fmt.Errorf("the machine's world has no host %s", host)
			}
			address = net.JoinHostPort(known[0].String(), port)
		}
	}
	err = within(from, func() error {
		conn, err = net.DialTimeout(network, address, Patience)
		return err
	})
	return conn, err
}

// Client returns an HTTP client that dials with Dial and trusts the world's CA.
func (m *Machine) Client() *http.Client {
	return &http.Client{Timeout: Patience, Transport: &http.Transport{
		DialContext:       func(_ context.Context, network, address string) (net.Conn, error) { return m.Dial(network, address) },
		TLSClientConfig:   m.World.CA.ClientConfig(),
		ForceAttemptHTTP2: true,
		DisableKeepAlives: true,
	}}
}

// Get fetches url with Client, trying until it is answered, and returns the body.
func (m *Machine) Get(url string) string {
	m.t.Helper()
	var body []byte
	var err error
	eventually(func() bool {
		var response *http.Response
		if response, err = m.Client().Get(url); err != nil {
			return false
		}
		defer response.Body.Close()
		body, err = io.ReadAll(response.Body)
		return err == nil
	})
	m.check(err)
	return string(body)
}
