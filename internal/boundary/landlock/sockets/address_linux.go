package sockets

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"paddock/internal/boundary/landlock/trap"
)

// Loopback is the address of the host's at which the sandbox's ports really are.
// Hardly any of the host's own servers listens there.
func Loopback() netip.Addr { return netip.AddrFrom4([4]byte{127, 77, 0, 1}) }

// readAddress takes the one copy of an address that a call is judged and made by.
func readAddress(c *trap.Call, argument int) ([]byte, error) {
	const largest = 128
	size := c.Int(argument + 1)
	if size < 2 || size > largest {
		return nil, unix.EINVAL
	}
	raw := make([]byte, size)
	return raw, c.Read(c.Args[argument], raw)
}

func familyOf(raw []byte) int { return int(binary.NativeEndian.Uint16(raw)) }

func parse(raw []byte) (netip.AddrPort, error) {
	var addr netip.Addr
	switch family := familyOf(raw); {
	case family == unix.AF_INET && len(raw) >= unix.SizeofSockaddrInet4:
		addr = netip.AddrFrom4([4]byte(raw[4:]))
	case family == unix.AF_INET6 && len(raw) >= 24:
		addr = netip.AddrFrom16([16]byte(raw[8:])).Unmap()
	default:
		return netip.AddrPort{}, unix.EAFNOSUPPORT
	}
	return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(raw[2:])), nil
}

func format(family int, at netip.AddrPort) []byte {
	raw := binary.BigEndian.AppendUint16(binary.NativeEndian.AppendUint16(nil, uint16(family)), at.Port())
	if family == unix.AF_INET {
		return append(append(raw, at.Addr().AsSlice()...), make([]byte, 8)...)
	}
	addr := at.Addr().As16()
	return append(append(append(raw, 0, 0, 0, 0), addr[:]...), 0, 0, 0, 0)
}

// onHost returns a port at Loopback, and readies a socket of either family to use it.
func onHost(fd, family, port int) unix.Sockaddr {
	if family == unix.AF_INET {
		return &unix.SockaddrInet4{Addr: Loopback().As4(), Port: port}
	}
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0) // fails once bound, when it is off already
	return &unix.SockaddrInet6{Addr: Loopback().As16(), Port: port}
}

func addrPort(address unix.Sockaddr) netip.AddrPort {
	switch a := address.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(a.Addr), uint16(a.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(a.Addr).Unmap(), uint16(a.Port))
	}
	return netip.AddrPort{}
}

func localAddress(fd int) netip.AddrPort {
	address, _ := unix.Getsockname(fd)
	return addrPort(address)
}

// unixName returns a Unix socket's path or, for an abstract name, its address
// among the sandbox's own names.
func unixName(raw []byte) (unsafePath string, abstract unix.Sockaddr, err error) {
	switch name := raw[2:]; {
	case familyOf(raw) != unix.AF_UNIX || len(name) == 0:
		return "", nil, unix.EINVAL
	case name[0] == 0:
		return "", &unix.SockaddrUnix{Name: "@paddock" + strconv.Itoa(os.Getpid()) + "/" + string(name[1:])}, nil
	default:
		name, _, _ = bytes.Cut(name, []byte{0})
		return string(name), nil, nil
	}
}

// tellName serves getsockname and getpeername.
func (b *Broker) tellName(c *trap.Call) trap.Reply {
	s, _ := b.find(c)
	if s == nil {
		return trap.Continue()
	}
	name := s.name(&s.local)
	if c.Number == unix.SYS_GETPEERNAME {
		name = s.name(&s.peer)
	}
	if name == nil {
		return trap.Continue()
	}
	var room uint32
	if err := c.Read(c.Args[2], trap.Bytes(&room)); err != nil {
		return trap.Done(err)
	}
	size := uint32(len(name))
	if err := c.Write(c.Args[1], name[:min(room, size)]); err != nil {
		return trap.Done(err)
	}
	return trap.Done(c.Write(c.Args[2], trap.Bytes(&size)))
}
