package sockets

import (
	"encoding/binary"
	"errors"
	"io"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"paddock/internal/boundary/landlock/trap"
)

// A UDP socket could send to any address that sendmsg names in memory. So there
// is none inside. One end of a pair stands in for it, and what is sent there is
// taken for a DNS query. The rest of this file only keeps up the likeness.

func (b *Broker) datagramSocket(c *trap.Call, family, flags int) trap.Reply {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return trap.Done(err)
	}
	_ = unix.SetNonblock(ends[0], flags&unix.SOCK_NONBLOCK != 0)
	const anyPort = 49152
	s := &socket{family: family, datagram: true, fd: none, local: format(family, netip.AddrPortFrom(unspecified(family), anyPort))}
	b.add(ends[0], s)
	go b.serveQueries(os.NewFile(uintptr(ends[1]), "datagrams"))
	return c.Give(ends[0], flags&unix.SOCK_CLOEXEC != 0)
}

// aim notes where a stand-in's datagrams are meant for.
func (s *socket) aim(raw []byte) error {
	if familyOf(raw) == unix.AF_UNSPEC {
		s.setName(&s.peer, nil)
		return nil
	}
	to, err := parse(raw)
	switch {
	case err != nil:
		return err
	case to.Port() != dnsPort:
		return unix.ENETUNREACH
	}
	s.setName(&s.peer, raw)
	return nil
}

func (b *Broker) serveQueries(end *os.File) {
	const maxQuery, maxAtOnce = 1500, 16
	defer end.Close()
	places := make(chan struct{}, maxAtOnce)
	for {
		query := make([]byte, maxQuery)
		size, err := end.Read(query)
		if err != nil {
			return
		}
		places <- struct{}{}
		go func() {
			if answer, err := b.ask(query[:size]); err == nil {
				_, _ = end.Write(answer)
			}
			<-places
		}()
	}
}

// ask puts a query to the gateway, as over TCP.
func (b *Broker) ask(query []byte) ([]byte, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	ours, theirs := os.NewFile(uintptr(ends[0]), "query"), os.NewFile(uintptr(ends[1]), "query")
	defer ours.Close()
	_, err = ours.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(query))), query...))
	if err = errors.Join(err, b.Carry(theirs, netip.AddrPortFrom(Loopback(), dnsPort)), theirs.Close()); err != nil {
		return nil, err
	}
	var size uint16
	if err := binary.Read(ours, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	answer := make([]byte, size)
	_, err = io.ReadFull(ours, answer)
	return answer, err
}

func (b *Broker) standIn(c *trap.Call) *socket {
	if s, _ := b.find(c); s != nil && s.datagram {
		return s
	}
	return nil
}

func (b *Broker) sendTo(c *trap.Call) trap.Reply {
	if s := b.standIn(c); s != nil {
		raw, err := readAddress(c, 4)
		if err == nil {
			err = s.aim(raw)
		}
		if err != nil {
			return trap.Done(err)
		}
	}
	return trap.Continue()
}

// receive serves recvfrom and recvmsg. Resolvers check whom an answer is from,
// and the kernel leaves that field alone for a pair.
func (b *Broker) receive(c *trap.Call) trap.Reply {
	s := b.standIn(c)
	if s == nil {
		return trap.Continue()
	}
	// These are the first fields of a msghdr too.
	field := struct {
		address uint64
		room    uint32
	}{address: c.Args[4]}
	if c.Number == unix.SYS_RECVMSG {
		_ = c.Read(c.Args[1], trap.Bytes(&field))
	} else {
		_ = c.Read(c.Args[5], trap.Bytes(&field.room))
	}
	if peer := s.name(&s.peer); field.address != 0 {
		_ = c.Write(field.address, peer[:min(uint32(len(peer)), field.room)])
	}
	return trap.Continue()
}
