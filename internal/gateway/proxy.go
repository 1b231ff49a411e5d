package gateway

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"paddock/internal/fault"
	"paddock/internal/policy"
)

const httpPort = 80

// ServeProxy serves an HTTP proxy, for kernels that cannot redirect. Its
// connections are decided, inspected and dialled as redirected ones are.
func (g *Gateway) ServeProxy(listener *net.TCPListener) {
	g.accept(listener, func(accepted net.Conn) {
		client := accepted.(*net.TCPConn)
		_ = client.SetReadDeadline(time.Now().Add(streamIdle))
		from := bufio.NewReader(client)
		req, err := nextRequest(from)
		if err != nil {
			respond(client, "400 Bad Request", err.Error())
			return
		}
		_ = client.SetReadDeadline(time.Time{})
		authority, path := req.splitTarget()
		port, ok := portOf(authority)
		tunnel := req.method == "CONNECT"
		if authority == "" || !ok || !tunnel && !strings.HasPrefix(strings.ToLower(req.target), "http://") {
			respond(client, "400 Bad Request", "this is a proxy: send CONNECT or an http:// URL")
			return
		}
		f := &flow{host: hostOf(authority), port: port, answer: func(err error) { answerProxy(client, tunnel, err) }}
		if host, err := policy.CleanHost(f.host); err == nil {
			f.host = host // otherwise the policy refuses it, and says why
		}
		if addr, err := netip.ParseAddr(f.host); err == nil {
			f.host = g.names.host(addr)
		}
		var head []byte
		if req.switches() && !tunnel {
			head = req.rewrite(path)
		} else if !tunnel {
			// The client's next request may be for another host.
			head = req.rewrite(path, field{"Connection", "close"})
		}
		f.client = primed{client, io.MultiReader(bytes.NewReader(head), from)}
		g.serve(f)
	})
}

func portOf(authority string) (int, bool) {
	_, text, err := net.SplitHostPort(authority[strings.LastIndexByte(authority, '@')+1:])
	if err != nil {
		return httpPort, true
	}
	port, err := strconv.ParseUint(text, 10, 16)
	return int(port), err == nil && port != 0
}

func answerProxy(client *net.TCPConn, tunnel bool, err error) {
	refused, isRefusal := errors.AsType[refusal](err)
	switch {
	case isRefusal:
		respond(client, "403 Forbidden", "refused: "+refused.Rule)
	case err != nil:
		// The cause may tell of the host's network, so only the user hears it.
		respond(client, "502 Bad Gateway", "the host cannot be reached")
	case tunnel:
		_, _ = io.WriteString(client, "HTTP/1.1 200 Connection established\r\n\r\n")
	}
}

func respond(client net.Conn, status, unsafeText string) {
	body := "paddock: " + fault.Escape(unsafeText) + "\n"
	_, _ = fmt.Fprintf(client, "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s",
		status, len(body), body)
}
