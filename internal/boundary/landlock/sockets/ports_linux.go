package sockets

import (
	"bytes"
	"errors"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"paddock/internal/boundary/landlock/trap"
)

// port is an address that a socket inside has bound. On the host it has a port
// of the kernel's choosing, so sandboxes collide neither with the host nor with each other.
type port struct {
	inside netip.AddrPort
	// both marks an IPv6 socket that takes IPv4 too.
	both bool
	host netip.AddrPort
	// watch is an epoll set of just the socket, which sees it close and does not keep it open.
	watch int
}

func (p *port) takes(to netip.AddrPort) bool {
	addr := p.inside.Addr()
	return to.Port() == p.inside.Port() && (addr == to.Addr() || addr.IsUnspecified() && (p.both || addr.Is4() == to.Addr().Is4()))
}

// open reports whether the socket still listens. If not, its port may be a host program's by now.
func (p *port) open() bool {
	info, _ := os.ReadFile("/proc/self/fdinfo/" + strconv.Itoa(p.watch))
	hungUp, err := unix.EpollWait(p.watch, make([]unix.EpollEvent, 1), 0)
	return bytes.Contains(info, []byte("tfd:")) && hungUp == 0 && err == nil
}

// ports is the sandbox's loopback: the ports that listen.
type ports struct {
	mu  sync.Mutex
	all []*port
}

// matching returns the open ports for which match holds, and forgets the closed ones.
func (t *ports) matching(match func(*port) bool) (found []*port) {
	t.all = slices.DeleteFunc(t.all, func(p *port) bool {
		switch {
		case !match(p):
		case p.open():
			found = append(found, p)
		default:
			_ = unix.Close(p.watch)
			return true
		}
		return false
	})
	return found
}

// Find returns the host's address that stands for an address inside.
func (b *Broker) Find(to netip.AddrPort) (netip.AddrPort, bool) {
	b.ports.mu.Lock()
	defer b.ports.mu.Unlock()
	found := b.ports.matching(func(p *port) bool { return p.takes(to) })
	if len(found) == 0 {
		return netip.AddrPort{}, false
	}
	return found[0].host, true
}

// Listening returns, in order, the ports that listen inside.
func (b *Broker) Listening() (numbers []int) {
	b.ports.mu.Lock()
	defer b.ports.mu.Unlock()
	for _, p := range b.ports.matching(func(*port) bool { return true }) {
		numbers = append(numbers, int(p.inside.Port()))
	}
	slices.Sort(numbers)
	return slices.Compact(numbers)
}

func (t *ports) taken(fd int, wanted *port) bool {
	shared, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT)
	return shared == 0 && len(t.matching(func(p *port) bool { return p.takes(wanted.inside) || wanted.takes(p.inside) })) > 0
}

func (b *Broker) bindTCP(s *socket, at netip.AddrPort) error {
	if !at.Addr().IsLoopback() && !at.Addr().IsUnspecified() || s.family == unix.AF_INET && !at.Addr().Is4() {
		return unix.EADDRNOTAVAIL
	}
	p := &port{inside: at}
	if s.family == unix.AF_INET6 {
		only, _ := unix.GetsockoptInt(s.fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY)
		p.both = only == 0 && !at.Addr().Is4()
	}
	b.ports.mu.Lock()
	defer b.ports.mu.Unlock()
	if b.ports.taken(s.fd, p) {
		return unix.EADDRINUSE
	}
	// With this on, the port would not be chosen yet.
	_ = unix.SetsockoptInt(s.fd, unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 0)
	// A server for IPv6 alone expects its clients to come from ::1, if the host has that.
	six := !at.Addr().Is4() && (!p.both || at.Addr().IsLoopback())
	if !six || unix.Bind(s.fd, &unix.SockaddrInet6{Addr: netip.IPv6Loopback().As16()}) != nil {
		if err := unix.Bind(s.fd, onHost(s.fd, s.family, 0)); err != nil {
			return err
		}
	}
	if at.Port() == 0 {
		p.inside = netip.AddrPortFrom(at.Addr(), localAddress(s.fd).Port())
	}
	s.bound = p
	s.setName(&s.local, format(s.family, p.inside))
	return nil
}

func (b *Broker) listenTCP(s *socket, backlog int) (err error) {
	const sweepEvery = 64
	if s.bound == nil {
		if err := b.bindTCP(s, netip.AddrPortFrom(unspecified(s.family), 0)); err != nil {
			return err
		}
	}
	t, p := &b.ports, s.bound
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.taken(s.fd, p) {
		return unix.EADDRINUSE
	}
	if err := unix.Listen(s.fd, backlog); err != nil {
		return err
	}
	p.host = localAddress(s.fd)
	if p.watch, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return err
	}
	if err := unix.EpollCtl(p.watch, unix.EPOLL_CTL_ADD, s.fd, &unix.EpollEvent{}); err != nil {
		return errors.Join(err, unix.Close(p.watch))
	}
	if t.all = append(t.all, p); len(t.all)%sweepEvery == 0 {
		t.matching(func(*port) bool { return true })
	}
	return nil
}

func unspecified(family int) netip.Addr {
	if family == unix.AF_INET {
		return netip.IPv4Unspecified()
	}
	return netip.IPv6Unspecified()
}

func (b *Broker) bind(c *trap.Call) trap.Reply {
	raw, err := readAddress(c, 1)
	if err != nil {
		return trap.Done(err)
	}
	return b.use(c, unix.EINVAL, func(s *socket) error { return b.bindSocket(c, s, raw) })
}

func (b *Broker) bindSocket(c *trap.Call, s *socket, raw []byte) error {
	switch s.family {
	case unix.AF_NETLINK:
		var address unix.RawSockaddrNetlink
		copy(trap.Bytes(&address), raw)
		defer s.release()
		return unix.Bind(s.fd, &unix.SockaddrNetlink{Pid: address.Pid, Groups: address.Groups})
	case unix.AF_UNIX:
		unsafePath, abstract, err := unixName(raw)
		if abstract != nil {
			err = unix.Bind(s.fd, abstract)
		} else if raw = append(raw[:2+len(unsafePath)], 0); err == nil {
			err = b.Paths.BindSocket(c, s.fd, unsafePath)
		}
		if err == nil {
			s.setName(&s.local, raw)
		}
		return err
	}
	at, err := parse(raw)
	switch {
	case err != nil:
		return err
	case !s.datagram:
		return b.bindTCP(s, at)
	case at.Port() != 0:
		return unix.EACCES // nothing could reach a UDP server
	}
	return nil
}

func (b *Broker) listen(c *trap.Call) trap.Reply {
	return b.use(c, unix.EINVAL, func(s *socket) (err error) {
		switch {
		case s.datagram:
			return unix.EOPNOTSUPP
		case s.family == unix.AF_INET || s.family == unix.AF_INET6:
			err = b.listenTCP(s, c.Int(1))
		default:
			err = unix.Listen(s.fd, c.Int(1))
		}
		if s.listening = err == nil; s.listening {
			s.release()
		}
		return err
	})
}

// Listen listens inside for the supervisor, on "unix" or on a TCP address.
func (b *Broker) Listen(network, address string) (*os.File, error) {
	at, err := netip.ParseAddrPort(address)
	s := &socket{family: unix.AF_INET}
	switch {
	case network == "unix":
		s.family = unix.AF_UNIX
	case err != nil:
		return nil, err
	case !at.Addr().Is4():
		s.family = unix.AF_INET6
	}
	if s.fd, err = unix.Socket(s.family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0); err != nil {
		return nil, err
	}
	if s.family == unix.AF_UNIX {
		if err = b.Paths.BindSocket(nil, s.fd, address); err == nil {
			err = unix.Listen(s.fd, unix.SOMAXCONN)
		}
	} else if err = b.bindTCP(s, at); err == nil {
		err = b.listenTCP(s, unix.SOMAXCONN)
	}
	if err != nil {
		s.release()
		return nil, err
	}
	return os.NewFile(uintptr(s.fd), address), nil
}
