package policy

import "net/netip"

// Veto returns the rule by which a clean host is refused, or "". It is asked
// first with the zero address, and then with each that the host stands for.
type Veto func(host string, addr netip.Addr) (rule string)

// WithVeto returns a policy that allows only what both p and veto do; p is not
// changed. It takes the place of any earlier veto.
func (p *Policy) WithVeto(veto Veto) *Policy {
	next := *p
	next.veto = veto
	return &next
}

func (p *Policy) vetoed(host string, addr netip.Addr) (Decision, bool) {
	if p.veto == nil {
		return Decision{}, false
	}
	rule := p.veto(host, addr)
	return Decision{Rule: rule}, rule != ""
}
