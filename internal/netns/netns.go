// Package netns wires a sandbox's empty network namespace to the gateway.
//
// The namespace has no way out: that is the boundary. What is set up here only
// leads connections to sockets that the host holds, so a failure, or tampering
// from inside, costs the sandbox its network and gains it nothing.
package netns

import (
	"errors"
	"fmt"
	"net"
	"os"
)

const (
	// ResolvConf is the sandbox's /etc/resolv.conf. It has no search list, so
	// the gateway is asked for a name just as it was written.
	ResolvConf = "nameserver " + resolver + "\n"

	// Port is where the gateway listens on the sandbox's loopback. It lies above
	// the ports that the kernel hands out, so none of the host's collides with it.
	Port = 61917

	resolver = "127.0.0.53"
	dnsPort  = 53
)

// Sockets is the host's end of a namespace.
type Sockets struct {
	// Streams get every redirected TCP connection, DNS included, or else the
	// clients of the proxy.
	Streams []*net.TCPListener
	// Queries get DNS over UDP.
	Queries []*net.UDPConn

	knocks *net.IPConn
}

// Open takes over the sockets that Configure returned, and closes the files.
func Open(files []*os.File) (Sockets, error) {
	var sockets Sockets
	var errs []error
	for i, f := range files {
		// They come in pairs, one for each family; an odd last one is for knocks.
		if i%2 == 0 && i == len(files)-1 {
			conn, err := as[*net.IPConn](net.FilePacketConn(f))
			sockets.knocks, errs = conn, append(errs, err)
		} else if i%2 == 0 {
			listener, err := as[*net.TCPListener](net.FileListener(f))
			if errs = append(errs, err); err == nil {
				sockets.Streams = append(sockets.Streams, listener)
			}
		} else {
			conn, err := as[*net.UDPConn](net.FilePacketConn(f))
			if errs = append(errs, err); err == nil {
				sockets.Queries = append(sockets.Queries, conn)
			}
		}
		_ = f.Close()
	}
	if err := errors.Join(errs...); err != nil {
		sockets.Close()
		return Sockets{}, err
	}
	return sockets, nil
}

// as checks that the guest sent the kind of socket that it should have.
func as[T any](socket interface{ Close() error }, err error) (T, error) {
	typed, ok := socket.(T)
	if err == nil && !ok {
		err = errors.Join(fmt.Errorf("the guest sent a %T, not a %T", socket, typed), socket.Close())
	}
	return typed, err
}

// Close closes every socket.
func (s Sockets) Close() {
	for _, listener := range s.Streams {
		_ = listener.Close()
	}
	for _, conn := range s.Queries {
		_ = conn.Close()
	}
	if s.knocks != nil {
		_ = s.knocks.Close()
	}
}

// ProxyVars returns the variables that lead tools to the gateway where
// connections cannot be redirected.
func ProxyVars() map[string]string { return ProxyVarsFor(Port) }

// ProxyVarsFor is ProxyVars for a gateway on another port.
func ProxyVarsFor(port int) map[string]string {
	proxy := fmt.Sprintf("http://127.0.0.1:%d", port)
	const direct = "localhost,127.0.0.1,::1"
	return map[string]string{
		"HTTP_PROXY": proxy, "http_proxy": proxy,
		"HTTPS_PROXY": proxy, "https_proxy": proxy,
		"ALL_PROXY": proxy, "all_proxy": proxy,
		"NO_PROXY": direct, "no_proxy": direct,
		// Node's fetch ignores the others without it.
		"NODE_USE_ENV_PROXY": "1",
	}
}
