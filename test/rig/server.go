package rig

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
)

// Server is a fixture that remembers who called. It lasts as long as the test.
type Server struct {
	// URL is an HTTP server's address, with no final slash.
	URL string
	// Port is 0 for a unix socket.
	Port int

	connections atomic.Int32
	mu          sync.Mutex
	requests    []*http.Request
}

// Text answers every request with body.
func Text(body string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) })
}

// Greet writes text to every connection, as a server that speaks first does.
func Greet(text string) func(net.Conn) {
	return func(conn net.Conn) { _, _ = io.WriteString(conn, text) }
}

// Echo sends back whatever a connection sends.
func Echo(conn net.Conn) { _, _ = io.Copy(conn, conn) }

// Connections returns how many connections the server has accepted.
func (s *Server) Connections() int { return int(s.connections.Load()) }

// Requests returns the HTTP requests so far, without their bodies.
func (s *Server) Requests() []*http.Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

func newServer(listener net.Listener) *Server {
	s := &Server{}
	if address, ok := listener.Addr().(*net.TCPAddr); ok {
		s.Port = address.Port
	}
	return s
}

func serveStream(listener net.Listener, handle func(net.Conn)) *Server {
	s := newServer(listener)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			s.connections.Add(1)
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
	return s
}

func serveHTTP(t TB, listener net.Listener, host string, handler http.Handler, config *tls.Config) *Server {
	s := newServer(listener)
	server := &http.Server{
		TLSConfig:         config,
		ReadHeaderTimeout: Patience,
		ErrorLog:          log.New(io.Discard, "", 0), // tests break handshakes on purpose
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateNew {
				s.connections.Add(1)
			}
		},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			seen := r.Clone(context.WithoutCancel(r.Context()))
			seen.Body = http.NoBody
			s.mu.Lock()
			s.requests = append(s.requests, seen)
			s.mu.Unlock()
			handler.ServeHTTP(w, r)
		}),
	}
	t.Cleanup(func() { _ = server.Close() })

	scheme, usualPort, serve := "http://", 80, server.Serve
	if config != nil {
		scheme, usualPort = "https://", 443
		serve = func(listener net.Listener) error { return server.ServeTLS(listener, "", "") }
	}
	s.URL = scheme + host
	if s.Port != usualPort {
		s.URL = scheme + net.JoinHostPort(host, strconv.Itoa(s.Port))
	}
	go func() { _ = serve(listener) }() // until Close
	return s
}
