package netns

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"unsafe"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// netfilter is kept open, and from the collector, for as long as the guest
// lives: closing it waits for an RCU grace period, longer than a whole start.
var netfilter *nftables.Conn //nolint:unused // holding it is its use

// redirect catches the traffic of as many of the families as the kernel can,
// and returns those.
func redirect(wanted []family) []family {
	for ; len(wanted) > 0; wanted = wanted[:len(wanted)-1] {
		conn, err := nftables.New(nftables.AsLasting())
		if err != nil {
			return nil
		}
		for _, f := range wanted {
			f.addRules(conn)
		}
		if conn.Flush() == nil {
			netfilter = conn
			break
		}
		_ = conn.CloseLasting()
	}
	return wanted
}

func (f family) addRules(conn *nftables.Conn) {
	table := &nftables.Table{Name: "paddock", Family: nftables.TableFamilyIPv6}
	if f.own.Is4() {
		table.Family = nftables.TableFamilyIPv4
	}
	chain := conn.AddChain(&nftables.Chain{
		Name: "out", Table: conn.AddTable(table), Type: nftables.ChainTypeNAT,
		Hooknum: nftables.ChainHookOutput, Priority: nftables.ChainPriorityNATDest,
	})
	toGateway := []expr.Any{
		&expr.Immediate{Register: 1, Data: binary.BigEndian.AppendUint16(nil, Port)},
		&expr.Redir{RegisterProtoMin: 1},
	}
	stay := []expr.Any{&expr.Verdict{Kind: expr.VerdictAccept}}
	for _, rule := range [][][]expr.Any{
		// Tools with a resolver of their own ask whichever server they like.
		{protocolIs(unix.IPPROTO_UDP), portIs(dnsPort), toGateway},
		{protocolIs(unix.IPPROTO_TCP), portIs(dnsPort), toGateway},
		{destinationIn(f.loopback), stay},
		{destinationIn(netip.PrefixFrom(f.own, f.own.BitLen())), stay},
		{protocolIs(unix.IPPROTO_TCP), toGateway},
		// A drop on output fails the send itself, so QUIC gives way to TCP at once.
		{{&expr.Verdict{Kind: expr.VerdictDrop}}},
	} {
		var exprs []expr.Any
		for _, part := range rule {
			exprs = append(exprs, part...)
		}
		conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: exprs})
	}
}

func protocolIs(protocol byte) []expr.Any {
	return []expr.Any{
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1},
		&expr.Cmp{Register: 1, Data: []byte{protocol}},
	}
}

func portIs(port uint16) []expr.Any {
	return bytesAre(expr.PayloadBaseTransportHeader, 2, binary.BigEndian.AppendUint16(nil, port))
}

// destinationIn matches a prefix of whole bytes.
func destinationIn(prefix netip.Prefix) []expr.Any {
	offset := uint32(24)
	if prefix.Addr().Is4() {
		offset = 16
	}
	return bytesAre(expr.PayloadBaseNetworkHeader, offset, prefix.Addr().AsSlice()[:prefix.Bits()/8])
}

func bytesAre(header expr.PayloadBase, offset uint32, want []byte) []expr.Any {
	return []expr.Any{
		&expr.Payload{DestRegister: 1, Base: header, Offset: offset, Len: uint32(len(want))},
		&expr.Cmp{Register: 1, Data: want},
	}
}

// Destination returns where a redirected connection was bound.
func Destination(conn *net.TCPConn) (netip.AddrPort, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return netip.AddrPort{}, err
	}
	// The offsets are those of the address in sockaddr_in6 and sockaddr_in.
	level, from, to := unix.SOL_IPV6, 8, 24
	if local, ok := conn.LocalAddr().(*net.TCPAddr); ok && local.IP.To4() != nil {
		level, from, to = unix.SOL_IP, 4, 8
	}
	var sockaddr [unix.SizeofSockaddrInet6]byte
	var errno unix.Errno
	size := uint32(len(sockaddr))
	if err := raw.Control(func(fd uintptr) {
		_, _, errno = unix.Syscall6(unix.SYS_GETSOCKOPT, fd, uintptr(level), unix.SO_ORIGINAL_DST,
			uintptr(unsafe.Pointer(&sockaddr)), uintptr(unsafe.Pointer(&size)), 0)
	}); err != nil {
		return netip.AddrPort{}, err
	}
	if errno != 0 {
		return netip.AddrPort{}, fmt.Errorf("read a connection's destination: %w", errno)
	}
	addr, _ := netip.AddrFromSlice(sockaddr[from:to])
	return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(sockaddr[2:])), nil
}
