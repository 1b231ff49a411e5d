package policy

import "net/netip"

// HostRule is one entry of a list of hosts.
type HostRule struct {
	// Text is the entry in its clean form, as in "*.example.org:443".
	Text string
	// Name is lower-case ASCII with no final dot and no "*."; it is empty for
	// an address or a range.
	Name     string
	Wildcard bool
	Prefix   netip.Prefix
	// Port is zero for any port.
	Port   int
	Origin Origin
}
