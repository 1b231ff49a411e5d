package policy

import (
	"net/netip"
	"sync"
)

// class is a kind of address. A later one takes more to be allowed.
type class int

const (
	public class = iota
	private
	loopback
	linkLocal
	metadata
	// unroutable is never allowed: 0.0.0.0, for one, reaches the host's loopback.
	unroutable
)

func (c class) String() string {
	return [...]string{
		"a public address", "a private address", "the host's loopback",
		"a link-local address", "a cloud metadata address", "not the address of one machine",
	}[c]
}

type classRange struct {
	prefix netip.Prefix
	class  class
}

// specialRanges is searched in order. The documentation ranges are left out, so
// they count as public.
var specialRanges = sync.OnceValue(func() []classRange {
	var table []classRange
	add := func(c class, prefixes ...string) {
		for _, prefix := range prefixes {
			table = append(table, classRange{netip.MustParsePrefix(prefix), c})
		}
	}
	add(metadata,
		"169.254.169.254/32",                    // most clouds
		"169.254.170.2/32", "169.254.170.23/32", // AWS task and pod credentials
		"fd00:ec2::/64",                            // AWS
		"fd20:ce::254/128",                         // Google
		"fd00:c1::a9fe:a9fe/128", "192.0.0.192/32", // Oracle
		"168.63.129.16/32",   // Azure
		"100.100.100.200/32", // Alibaba
	)
	add(loopback, "127.0.0.0/8", "::1/128")
	add(linkLocal, "169.254.0.0/16", "fe80::/10")
	add(unroutable, "0.0.0.0/8", "224.0.0.0/4", "255.255.255.255/32", "::/128", "ff00::/8")
	add(private, "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "192.0.0.0/24",
		"198.18.0.0/15", "240.0.0.0/4", "fc00::/7", "fec0::/10", "64:ff9b:1::/48", "100::/64", "2001::/32")
	return table
})

// classify judges an address that carries an IPv4 one by the stricter of the two.
func classify(addr netip.Addr) class {
	c := public
	for _, special := range specialRanges() {
		if special.prefix.Contains(addr) {
			c = special.class
			break
		}
	}
	if inner, ok := carried(addr); ok {
		c = max(c, classify(inner))
	}
	return c
}

// carried returns the IPv4 address that a translator or a tunnel would deliver to.
func carried(addr netip.Addr) (netip.Addr, bool) {
	if !addr.Is6() || addr.IsLoopback() || addr.IsUnspecified() {
		return netip.Addr{}, false
	}
	b := addr.As16()
	switch {
	case b[0] == 0x20 && b[1] == 0x02: // 6to4
		return netip.AddrFrom4([4]byte(b[2:6])), true
	case [4]byte(b[:4]) == [4]byte{0, 0x64, 0xff, 0x9b}, // NAT64
		[8]byte(b[:8]) == [8]byte{}: // the compatible and the translated form
		return netip.AddrFrom4([4]byte(b[12:])), true
	}
	return netip.Addr{}, false
}

// reaches reports whether an entry that matches an address of class c also
// names it. 0.0.0.0/0 holds the loopback and metadata addresses, but does not ask for them.
func (r HostRule) reaches(c class) bool {
	switch {
	case c <= private:
		return true
	case c == unroutable:
		return false
	case !r.Prefix.IsValid():
		return c == loopback && r.coversLocalhost()
	case c == metadata:
		return r.Prefix.IsSingleIP()
	}
	return classify(r.Prefix.Addr()) == c
}
