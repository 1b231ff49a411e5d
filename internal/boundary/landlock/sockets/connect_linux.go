package sockets

import (
	"errors"
	"net/netip"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/boundary/landlock/trap"
)

const dnsPort = 53

func (b *Broker) connect(c *trap.Call) trap.Reply {
	raw, err := readAddress(c, 1)
	if err != nil {
		return trap.Done(err)
	}
	return b.use(c, unix.EISCONN, func(s *socket) (err error) {
		switch {
		case s.datagram:
			return s.aim(raw)
		case s.family == unix.AF_NETLINK:
			return nil // it speaks to the kernel as it is
		case s.family == unix.AF_UNIX:
			err = b.connectUnix(c, s, raw)
		default:
			err = b.connectTCP(s, raw)
		}
		if err == nil || errors.Is(err, unix.EINPROGRESS) {
			s.setName(&s.peer, raw)
			s.release()
		}
		return err
	})
}

func (b *Broker) connectUnix(c *trap.Call, s *socket, raw []byte) error {
	unsafePath, abstract, err := unixName(raw)
	switch {
	case err != nil:
		return err
	case abstract != nil:
		return unix.Connect(s.fd, abstract)
	}
	return b.Paths.ConnectSocket(c, s.fd, unsafePath, b.Listed)
}

// connectTCP leads to a port that listens inside, or to the gateway, and nowhere else.
func (b *Broker) connectTCP(s *socket, raw []byte) error {
	to, err := parse(raw)
	if err != nil || familyOf(raw) != s.family {
		return unix.EAFNOSUPPORT
	}
	switch to.Addr() {
	case netip.IPv4Unspecified():
		to = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), to.Port())
	case netip.IPv6Unspecified():
		to = netip.AddrPortFrom(netip.IPv6Loopback(), to.Port())
	}
	if !to.Addr().IsLoopback() || to.Port() == dnsPort {
		conn, err := b.gate.pass(s)
		if conn == nil {
			return err
		}
		defer conn.Close()
		if b.Carry(conn, to) != nil {
			return unix.ENETUNREACH
		}
		return err
	}
	host, ok := b.Find(to)
	if !ok {
		if to.Addr() == netip.AddrFrom4([4]byte{127, 0, 0, 1}) {
			b.Knock(int(to.Port()))
		}
		return unix.ECONNREFUSED
	}
	if host.Addr().Is6() {
		return unix.Connect(s.fd, &unix.SockaddrInet6{Addr: host.Addr().As16(), Port: int(host.Port())})
	}
	return unix.Connect(s.fd, onHost(s.fd, s.family, int(host.Port())))
}

// gate is a listener that turns a socket inside into one end of a connection.
type gate struct {
	mu       sync.Mutex
	fd, port int
}

func (g *gate) open() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	patience := unix.NsecToTimeval(int64(5 * time.Second))
	err = errors.Join(unix.Bind(fd, onHost(fd, unix.AF_INET, 0)), unix.Listen(fd, unix.SOMAXCONN),
		unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &patience))
	if err != nil {
		return errors.Join(err, unix.Close(fd))
	}
	g.fd, g.port = fd, int(localAddress(fd).Port())
	return nil
}

// pass connects a socket, and returns the other end with the outcome of that connect.
func (g *gate) pass(s *socket) (*os.File, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.port == 0 {
		if err := g.open(); err != nil {
			return nil, err
		}
	}
	outcome := unix.Connect(s.fd, onHost(s.fd, s.family, g.port))
	if outcome != nil && !errors.Is(outcome, unix.EINPROGRESS) {
		return nil, outcome
	}
	for from := localAddress(s.fd); ; {
		fd, peer, err := unix.Accept4(g.fd, unix.SOCK_CLOEXEC)
		switch {
		case errors.Is(err, unix.EINTR) || errors.Is(err, unix.ECONNABORTED):
		case err != nil:
			return nil, unix.ETIMEDOUT
		case addrPort(peer) == from:
			return os.NewFile(uintptr(fd), "connection"), outcome
		default:
			_ = unix.Close(fd) // another program on the host has found the port
		}
	}
}
