package netns

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// loopbackIndex is the same in every new namespace.
const loopbackIndex = 1

// family is what differs between IPv4 and IPv6.
type family struct {
	loopback netip.Prefix
	// gateway is where the kernel's redirect sends a local connection.
	gateway netip.Addr
	// own is the sandbox's address. With only loopback addresses, getaddrinfo
	// under AI_ADDRCONFIG concludes that the family is not in use.
	own netip.Addr
}

func families() []family {
	return []family{
		{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParseAddr("127.0.0.1"), netip.MustParseAddr("192.0.0.2")},
		{netip.MustParsePrefix("::1/128"), netip.IPv6Loopback(), netip.MustParseAddr("fd70:6164:646f:636b::2")},
	}
}

// Configure sets up the new network namespace of the calling process, which
// needs CAP_NET_ADMIN in it. The sockets are for Open, on the host.
//
// Where the kernel has no nftables, redirected is false: the sockets then serve
// a proxy and DNS, and a direct connection finds no route.
func Configure() (redirected bool, sockets []*os.File, err error) {
	if redirected, sockets, err = configure(); err != nil {
		closeAll(sockets)
		return false, nil, fmt.Errorf("set up the sandbox's network: %w", err)
	}
	if knocks := openKnocks(); knocks != nil {
		sockets = append(sockets, knocks)
	}
	return redirected, sockets, nil
}

func configure() (redirected bool, sockets []*os.File, err error) {
	links, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return false, nil, err
	}
	defer links.Close()
	lo := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopbackIndex, Name: "lo"}}
	if err := links.LinkSetUp(lo); err != nil {
		return false, nil, fmt.Errorf("bring loopback up: %w", err)
	}
	// Containers mount /proc/sys read-only. Low ports then need a privilege, as outside.
	_ = os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0)

	caught := families()
	if addAddress(links, lo, caught[1].own) != nil {
		caught = caught[:1] // IPv6 is switched off
	}
	if caught = redirect(caught); len(caught) == 0 {
		sockets, err = listenPair(netip.AddrPortFrom(families()[0].gateway, Port),
			netip.AddrPortFrom(netip.MustParseAddr(resolver), dnsPort))
		return false, sockets, err
	}
	if err := addAddress(links, lo, caught[0].own); err != nil {
		return false, nil, fmt.Errorf("add an address: %w", err)
	}
	for _, f := range caught {
		if err := links.RouteAdd(f.routeForAll()); err != nil {
			return false, sockets, fmt.Errorf("add a route: %w", err)
		}
		at := netip.AddrPortFrom(f.gateway, Port)
		pair, err := listenPair(at, at)
		if sockets = append(sockets, pair...); err != nil {
			return false, sockets, err
		}
	}
	return true, sockets, nil
}

func addAddress(links *netlink.Handle, lo netlink.Link, addr netip.Addr) error {
	network := &net.IPNet{IP: addr.AsSlice(), Mask: net.CIDRMask(addr.BitLen(), addr.BitLen())}
	return links.AddrAdd(lo, &netlink.Addr{IPNet: network, Flags: unix.IFA_F_NODAD})
}

// routeForAll makes every address local, so that a packet gets as far as the redirect.
func (f family) routeForAll() *netlink.Route {
	size := f.own.BitLen()
	return &netlink.Route{
		LinkIndex: loopbackIndex,
		Dst:       &net.IPNet{IP: make(net.IP, size/8), Mask: net.CIDRMask(0, size)},
		Src:       f.own.AsSlice(),
		Type:      unix.RTN_LOCAL,
		Scope:     netlink.SCOPE_HOST,
		Table:     unix.RT_TABLE_LOCAL,
	}
}

// listenPair returns a TCP listener and a UDP socket, or those made before an error.
func listenPair(tcp, udp netip.AddrPort) ([]*os.File, error) {
	stream, err := bind(unix.SOCK_STREAM, tcp)
	if err != nil {
		return nil, err
	}
	queries, err := bind(unix.SOCK_DGRAM, udp)
	if err != nil {
		return []*os.File{stream}, err
	}
	return []*os.File{stream, queries}, nil
}

func bind(kind int, at netip.AddrPort) (*os.File, error) {
	domain, address := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: at.Addr().As16(), Port: int(at.Port())})
	if at.Addr().Is4() {
		domain, address = unix.AF_INET, &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}
	}
	fd, err := unix.Socket(domain, kind|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	if kind == unix.SOCK_STREAM {
		// Nothing is congested on this hop. Where the default is BBR, its pacing slows a download by a tenth.
		_ = unix.SetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
	}
	if err = unix.Bind(fd, address); err == nil && kind == unix.SOCK_STREAM {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("listen on %s: %w", at, err), unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), "gateway"), nil
}

func closeAll(files []*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}
