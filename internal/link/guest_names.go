//go:build linux

package link

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

const (
	// resolver is the address in netns.ResolvConf.
	resolver = "127.0.0.53:53"
	// spareAddress is on the loopback, and is no name's twin.
	spareAddress = "127.0.0.54"
	maxDatagram  = 512
	maxQueries   = 256
	lookupWait   = 30 * time.Second
	// maxAliases bounds the names that are listened for; the least recent goes.
	maxAliases = 512
)

// UsualPorts are caught for every allowed name where the kernel redirects nothing.
func UsualPorts() []int { return []int{22, 80, 443} }

// serveQueries sends each query to the gateway as DNS over TCP.
func (s *server) serveQueries(queries *net.UDPConn) {
	for places := make(chan struct{}, maxQueries); ; {
		query := make([]byte, 1500)
		n, from, err := queries.ReadFromUDPAddrPort(query)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			continue
		}
		places <- struct{}{}
		go func() {
			defer func() { <-places }()
			if reply, err := s.lookUp(query[:n], maxDatagram); err == nil {
				_, _ = queries.WriteToUDPAddrPort(reply, from)
			}
		}()
	}
}

func (s *server) serveQueryStreams(l net.Listener) {
	for {
		client, err := l.Accept()
		if err != nil {
			time.Sleep(acceptPause)
			continue
		}
		go func() {
			defer client.Close()
			for {
				_ = client.SetDeadline(time.Now().Add(lookupWait))
				message, err := readSized(client)
				if err == nil {
					message, err = s.lookUp(message, 0xffff)
				}
				if err != nil || writeSized(client, message) != nil {
					return
				}
			}
		}()
	}
}

func readSized(r io.Reader) ([]byte, error) {
	var size uint16
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	message := make([]byte, size)
	_, err := io.ReadFull(r, message)
	return message, err
}

func writeSized(w io.Writer, message []byte) error {
	_, err := w.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(message))), message...))
	return err
}

func (s *server) lookUp(query []byte, limit int) (packed []byte, err error) {
	failure := s.through(arrival{To: netip.MustParseAddrPort(resolver)}, func(gateway *conn) {
		if err = writeSized(gateway, query); err == nil {
			packed, err = readSized(gateway)
		}
	})
	var reply dnsmessage.Message
	if err := errors.Join(failure, err, reply.Unpack(packed)); err != nil {
		return nil, err
	}
	for _, record := range reply.Answers {
		if a, ok := record.Body.(*dnsmessage.AResource); ok && s.aliases != nil && a.A[0] != loopbackNet {
			a.A = s.aliases.of(netip.AddrFrom4(a.A)).As4()
		}
	}
	if packed, err = reply.Pack(); len(packed) > limit {
		reply.Answers, reply.Truncated = nil, true
		return reply.Pack()
	}
	return packed, err
}

const loopbackNet = 127

// aliases stands in for the kernel's redirect. The gateway gives each name an
// address of its own; its twin in 127.0.0.0/8 is handed out instead, and listened
// on. Only that address is taken, so servers on 127.0.0.1 keep their ports.
type aliases struct {
	server *server

	mu    sync.Mutex
	ports []int
	// recent is in order of use, the latest last.
	recent []*alias
}

type alias struct {
	outside, inside netip.Addr
	listeners       map[int]net.Listener
}

func (s *server) startAliases() error {
	s.aliases = &aliases{server: s, ports: UsualPorts()}
	queries, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.MustParseAddrPort(resolver)))
	var streams net.Listener
	if err == nil {
		streams, err = net.Listen("tcp4", resolver)
	}
	if err != nil {
		return fmt.Errorf("serve DNS inside, which needs net.ipv4.ip_unprivileged_port_start=0 there: %w", err)
	}
	go s.serveQueries(queries)
	go s.serveQueryStreams(streams)
	return nil
}

// of returns the twin of an address, which is listened on by then.
func (a *aliases) of(outside netip.Addr) netip.Addr {
	a.mu.Lock()
	defer a.mu.Unlock()
	twin := outside.As4()
	twin[0] = loopbackNet
	entry := &alias{outside: outside, inside: netip.AddrFrom4(twin), listeners: map[int]net.Listener{}}
	if at := slices.IndexFunc(a.recent, func(e *alias) bool { return e.outside == outside }); at >= 0 {
		entry = a.recent[at]
		a.recent = slices.Delete(a.recent, at, at+1)
	} else if len(a.recent) == maxAliases {
		for _, l := range a.recent[0].listeners {
			_ = l.Close()
		}
		a.recent = slices.Delete(a.recent, 0, 1)
	}
	a.recent = append(a.recent, entry)
	a.listen(entry)
	return entry.inside
}

// catch adds ports. None is given up: the gateway refuses what is not allowed.
// It fails, and adds none, if a server inside has one on every address.
func (a *aliases) catch(ports []int) error {
	if a == nil {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, port := range ports {
		trial, err := net.Listen("tcp4", fmt.Sprintf("%s:%d", spareAddress, port))
		if errors.Is(err, syscall.EADDRINUSE) {
			return fmt.Errorf("port %d: %w", port, syscall.EADDRINUSE)
		} else if err == nil {
			_ = trial.Close()
		}
	}
	a.ports = slices.Compact(slices.Sorted(slices.Values(slices.Concat(a.ports, ports))))
	for _, entry := range a.recent {
		a.listen(entry)
	}
	return nil
}

func (a *aliases) listen(entry *alias) {
	for _, port := range a.ports {
		if entry.listeners[port] != nil {
			continue
		}
		l, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(netip.AddrPortFrom(entry.inside, uint16(port))))
		if err != nil {
			continue // a server inside has that port on every address
		}
		entry.listeners[port] = l
		a.server.carryAll(l, func(net.Conn) (arrival, error) {
			return arrival{To: netip.AddrPortFrom(entry.outside, uint16(port))}, nil
		})
	}
}
