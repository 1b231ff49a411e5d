package sockets

import (
	"slices"

	"golang.org/x/sys/unix"

	"paddock/internal/boundary/landlock/trap"
)

// Rules lists every call that makes a socket or gives one an address.
func (b *Broker) Rules() []trap.Rule {
	level := func(level uint32) []trap.Test { return []trap.Test{trap.Is(1, level)} }
	kind := func(kind uint32) []trap.Test { return []trap.Test{trap.Is(0, unix.AF_UNIX), trap.Is(1, kind)} }
	return []trap.Rule{
		// Fast Open connects to the address of the first send.
		trap.RefuseWhen(unix.EOPNOTSUPP, unix.SYS_SENDTO, trap.Has(3, unix.MSG_FASTOPEN)),
		trap.RefuseWhen(unix.EOPNOTSUPP, unix.SYS_SENDMSG, trap.Has(2, unix.MSG_FASTOPEN)),
		trap.RefuseWhen(unix.EOPNOTSUPP, unix.SYS_SENDMMSG, trap.Has(3, unix.MSG_FASTOPEN)),
		trap.RefuseWhen(unix.ENOPROTOOPT, unix.SYS_SETSOCKOPT, trap.Is(1, unix.IPPROTO_TCP), trap.Is(2, unix.TCP_FASTOPEN_CONNECT)),
		// These would lead packets to an interface other than the loopback.
		trap.RefuseWhen(unix.EPERM, unix.SYS_SETSOCKOPT, trap.Is(1, unix.SOL_SOCKET), trap.Is(2, unix.SO_BINDTODEVICE)),
		trap.RefuseWhen(unix.EPERM, unix.SYS_SETSOCKOPT, trap.Is(1, unix.SOL_SOCKET), trap.Is(2, unix.SO_BINDTOIFINDEX)),
		{Call: unix.SYS_SETSOCKOPT, When: level(unix.IPPROTO_IP), Serve: b.setOption},
		{Call: unix.SYS_SETSOCKOPT, When: level(unix.IPPROTO_IPV6), Serve: b.setOption},

		{Call: unix.SYS_SOCKET, Serve: b.socket},
		{Call: unix.SYS_SOCKETPAIR, When: kind(unix.SOCK_STREAM), Verdict: trap.Allow},
		{Call: unix.SYS_SOCKETPAIR, When: kind(unix.SOCK_STREAM | unix.SOCK_CLOEXEC), Verdict: trap.Allow},
		{Call: unix.SYS_SOCKETPAIR, Serve: b.pair},
		{Call: unix.SYS_BIND, Serve: b.bind},
		{Call: unix.SYS_LISTEN, Serve: b.listen},
		{Call: unix.SYS_CONNECT, Serve: b.connect},

		{Call: unix.SYS_GETSOCKNAME, Serve: b.tellName},
		{Call: unix.SYS_GETPEERNAME, Serve: b.tellName},
		{Call: unix.SYS_SENDTO, When: trap.Null(4), Verdict: trap.Allow},
		{Call: unix.SYS_SENDTO, Serve: b.sendTo},
		{Call: unix.SYS_RECVFROM, When: trap.Null(4), Verdict: trap.Allow},
		{Call: unix.SYS_RECVFROM, Serve: b.receive},
		// So musl's resolver calls it; programs that pass descriptors or poll set flags.
		{Call: unix.SYS_RECVMSG, When: []trap.Test{trap.Is(2, 0)}, Serve: b.receive},
	}
}

// Other options of the IP level route packets, or join groups and tell the network so.
var (
	harmlessIP   = []int{unix.IP_TOS, unix.IP_TTL, unix.IP_MTU_DISCOVER, unix.IP_RECVERR, unix.IP_BIND_ADDRESS_NO_PORT}
	harmlessIPv6 = []int{unix.IPV6_V6ONLY, unix.IPV6_TCLASS, unix.IPV6_UNICAST_HOPS, unix.IPV6_MTU_DISCOVER, unix.IPV6_RECVERR}
)

func (b *Broker) setOption(c *trap.Call) trap.Reply {
	harmless := harmlessIP
	if c.Int(1) == unix.IPPROTO_IPV6 {
		harmless = harmlessIPv6
	}
	switch {
	case b.standIn(c) != nil:
		return trap.Done(nil)
	case slices.Contains(harmless, c.Int(2)):
		return trap.Continue()
	}
	return trap.Done(unix.ENOPROTOOPT)
}
