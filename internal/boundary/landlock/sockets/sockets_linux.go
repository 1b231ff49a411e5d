// Package sockets makes a sandbox's sockets, and binds and connects them for it.
// The broker keeps its own copy of each until then, so the address that it has
// read once is the one that is used, on the socket that it has judged.
//
// No socket inside can send to an address that a call names: TCP ignores one, and
// what stands in for a datagram socket is one end of a pair.
package sockets

import (
	"errors"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"paddock/internal/boundary/landlock/trap"
)

// Paths gives Unix sockets their places among the sandbox's files.
type Paths interface {
	BindSocket(c *trap.Call, socket int, unsafePath string) error
	ConnectSocket(c *trap.Call, socket int, unsafePath string, listed []string) error
}

// Broker serves one sandbox. Set its fields before it serves.
type Broker struct {
	Paths Paths
	// Listed are the host's Unix sockets that may be connected to.
	Listed []string
	// Carry hands the gateway a connection, with the address that it was meant for.
	Carry func(conn *os.File, to netip.AddrPort) error
	// Knock hears of a port of the sandbox's loopback that was tried, and is closed.
	Knock func(port int)

	mu    sync.Mutex
	known map[uint64]*socket
	// recent and unused are rings. A socket is forgotten when it falls off the first,
	// and let go when it falls off the second: nothing tells when it is closed inside.
	recent []uint64
	unused []*socket
	made   int

	gate  gate
	ports ports
}

const maxKnown, maxUnused = 1 << 16, 1 << 10

// socket is what the broker knows of one inside.
type socket struct {
	family int
	// datagram marks a stand-in for a UDP socket.
	datagram bool

	// busy is held through a bind, a listen or a connect.
	busy sync.Mutex
	// fd is the broker's copy, or none once the socket is in use.
	fd        int
	listening bool
	// bound is what a TCP socket has asked for.
	bound *port

	// local and peer are its addresses as the sandbox knows them, or nil.
	names       sync.Mutex
	local, peer []byte
}

const none = -1

func (s *socket) release() {
	if s.fd != none {
		_ = unix.Close(s.fd)
		s.fd = none
	}
}

func (s *socket) setName(name *[]byte, value []byte) {
	s.names.Lock()
	defer s.names.Unlock()
	*name = value
}

func (s *socket) name(name *[]byte) []byte {
	s.names.Lock()
	defer s.names.Unlock()
	return *name
}

const typeFlags = unix.SOCK_CLOEXEC | unix.SOCK_NONBLOCK

func (b *Broker) socket(c *trap.Call) trap.Reply {
	family, flags, kind, protocol := c.Int(0), c.Int(1)&typeFlags, c.Int(1)&^typeFlags, c.Int(2)
	internet := family == unix.AF_INET || family == unix.AF_INET6
	switch {
	case internet && kind == unix.SOCK_DGRAM && (protocol == 0 || protocol == unix.IPPROTO_UDP):
		return b.datagramSocket(c, family, flags)
	case internet && kind == unix.SOCK_STREAM && (protocol == 0 || protocol == unix.IPPROTO_TCP):
	case family == unix.AF_UNIX:
		kind = connected(kind)
	case family == unix.AF_NETLINK && protocol == unix.NETLINK_ROUTE:
		// Programs list the interfaces with it. Without privilege it only asks.
	default:
		return trap.Done(unix.EPROTONOSUPPORT)
	}
	fd, err := unix.Socket(family, kind|flags|unix.SOCK_CLOEXEC, protocol)
	if err != nil {
		return trap.Done(err)
	}
	number, err := c.Lend(fd, flags&unix.SOCK_CLOEXEC != 0)
	if err != nil {
		return trap.Done(errors.Join(err, unix.Close(fd)))
	}
	b.add(fd, &socket{family: family, fd: fd})
	return trap.Value(number)
}

// connected returns the kind of Unix socket that stands in for one which could send anywhere.
func connected(kind int) int {
	if kind == unix.SOCK_DGRAM || kind == unix.SOCK_RAW {
		return unix.SOCK_SEQPACKET
	}
	return kind
}

func (b *Broker) pair(c *trap.Call) trap.Reply {
	flags := c.Int(1) & typeFlags
	if c.Int(0) != unix.AF_UNIX {
		return trap.Done(unix.EOPNOTSUPP)
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, connected(c.Int(1)&^typeFlags)|flags|unix.SOCK_CLOEXEC, c.Int(2))
	if err != nil {
		return trap.Done(err)
	}
	var numbers [2]int32
	for i, end := range ends {
		number, failure := c.Lend(end, flags&unix.SOCK_CLOEXEC != 0)
		numbers[i], err = int32(number), errors.Join(err, failure, unix.Close(end))
	}
	if err != nil {
		return trap.Done(err)
	}
	return trap.Done(c.Write(c.Args[3], trap.Bytes(&numbers)))
}

func (b *Broker) add(fd int, s *socket) {
	var stat unix.Stat_t
	_ = unix.Fstat(fd, &stat)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.known == nil {
		b.known = map[uint64]*socket{}
	}
	if b.made < maxKnown {
		b.recent = append(b.recent, stat.Ino)
	} else {
		delete(b.known, b.recent[b.made%maxKnown])
		b.recent[b.made%maxKnown] = stat.Ino
	}
	b.known[stat.Ino] = s
	b.made++
	if b.unused = append(b.unused, s); len(b.unused) >= 2*maxUnused {
		b.letGo()
	}
}

// letGo closes the broker's copies of all but the latest sockets that are still unused.
func (b *Broker) letGo() {
	var kept []*socket
	for i := len(b.unused) - 1; i >= 0; i-- {
		s := b.unused[i]
		if !s.busy.TryLock() {
			kept = append(kept, s)
			continue
		}
		if len(kept) >= maxUnused {
			s.release()
		} else if s.fd != none {
			kept = append(kept, s)
		}
		s.busy.Unlock()
	}
	b.unused = b.unused[:0]
	for i := len(kept) - 1; i >= 0; i-- {
		b.unused = append(b.unused, kept[i])
	}
}

// find returns the socket that a call's first argument stands for. It is nil for
// one that the broker did not make, such as one that was accepted.
func (b *Broker) find(c *trap.Call) (*socket, error) {
	text, err := os.Readlink(c.Proc("fd/" + strconv.Itoa(c.Int(0))))
	if err != nil {
		return nil, unix.EBADF
	}
	number, ok := strings.CutPrefix(text, "socket:[")
	if !ok {
		return nil, unix.ENOTSOCK
	}
	inode, _ := strconv.ParseUint(strings.TrimSuffix(number, "]"), 10, 64)
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.known[inode], nil
}

// use answers by what act does to a socket, which may take long. One that is in
// use already gets the given error.
func (b *Broker) use(c *trap.Call, inUse error, act func(*socket) error) trap.Reply {
	s, err := b.find(c)
	switch {
	case err != nil:
		return trap.Done(err)
	case s == nil:
		return trap.Done(inUse)
	}
	return c.Slowly(func() trap.Reply {
		s.busy.Lock()
		defer s.busy.Unlock()
		switch {
		case s.listening && c.Number == unix.SYS_LISTEN:
			return trap.Done(nil)
		case s.fd == none && !s.datagram:
			return trap.Done(inUse)
		}
		return trap.Done(act(s))
	})
}
