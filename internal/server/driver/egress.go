package driver

import (
	"fmt"
	"net/netip"
	"slices"

	"paddock/internal/gateway/intercept"
	"paddock/internal/policy"
)

// Egress is a client's word on the network. It only ever narrows what the
// operator's policy allows.
type Egress struct {
	// Allow has names, addresses and ranges, and beats Deny, which has no names.
	Allow []policy.HostRule
	Deny  []netip.Prefix
	// Headers has, for each host, those to set on its requests.
	Headers map[string]map[string]string
	// Policy, if set, is the client's own, which must allow a host or a request too.
	Policy *policy.Policy
	// Secrets are the client's own. They are fixed at the start, and allow no host.
	Secrets []intercept.Secret
}

// Narrow returns the operator's policy with all of the client's rules in force.
func (e Egress) Narrow(operator *policy.Policy) *policy.Policy {
	return operator.WithVeto(e.Veto).NarrowedBy(e.Policy)
}

// DeniesAll reports whether Deny has a range of every address. Clients write
// 0.0.0.0/0 and mean IPv6 too.
func (e Egress) DeniesAll() bool {
	return slices.ContainsFunc(e.Deny, func(p netip.Prefix) bool { return p.Bits() == 0 && p.Addr().Is4() })
}

// Veto is a policy.Veto.
func (e Egress) Veto(host string, addr netip.Addr) string {
	if literal, err := netip.ParseAddr(host); err == nil && !addr.IsValid() {
		addr = literal
	}
	byAddress := false
	for _, rule := range e.Allow {
		if rule.Matches(host, 0) || rule.Prefix.Contains(addr) {
			return ""
		}
		byAddress = byAddress || rule.Prefix.IsValid()
	}
	// A name that no address could save is refused before a resolver hears of it.
	if e.DeniesAll() && (addr.IsValid() || !byAddress) {
		return `denyOut "0.0.0.0/0"`
	}
	for _, prefix := range e.Deny {
		if prefix.Contains(addr) {
			return fmt.Sprintf("denyOut %q", prefix)
		}
	}
	return ""
}
