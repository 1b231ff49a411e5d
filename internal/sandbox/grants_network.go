package sandbox

import (
	"fmt"
	"net"
	"slices"

	"paddock/internal/boundary"
	"paddock/internal/fault"
	"paddock/internal/journal"
	"paddock/internal/policy"
)

// checkHost says why listing a host would not let p reach it, if it would not.
func checkHost(p *policy.Policy, text string) error {
	rule, err := policy.ParseHost(text, grantOrigin())
	if err != nil {
		return err
	}
	if decision := decideEntry(p.With(policy.Grants{Hosts: []policy.HostRule{rule}}), rule); !decision.Allow {
		return fault.New(fmt.Sprintf("cannot allow %s: %s", rule.Text, decision.Reason()), decision.Remedy)
	}
	return nil
}

// checkHostOnWall says why a boundary could not honour an entry, if it could not.
func checkHostOnWall(name, text string) error {
	wall, err := WallNamed(name)
	if err != nil {
		return err
	}
	rule, err := policy.ParseHost(text, grantOrigin())
	if err != nil {
		return err
	}
	return wall.Check(&policy.Policy{Network: policy.Network{AllowedDomains: []policy.HostRule{rule}}})
}

// decideEntry decides an entry as a whole: it is allowed if some host in it is.
func decideEntry(p *policy.Policy, rule policy.HostRule) (decision policy.Decision) {
	if !rule.Prefix.IsValid() {
		if rule.Wildcard {
			return p.DecideHost("any-name."+rule.Name, rule.Port)
		}
		return p.DecideHost(rule.Name, rule.Port)
	}
	// A range may begin with addresses that are denied, or cannot be routed to.
	first := rule.Prefix.Addr()
	middle := first.AsSlice()
	if bits := rule.Prefix.Bits(); bits < first.BitLen() {
		middle[bits/8] |= 0x80 >> (bits % 8)
	}
	if decision = p.DecideHost(net.IP(middle).String(), rule.Port); decision.Allow {
		return decision
	}
	return p.DecideHost(first.String(), rule.Port)
}

func (s *Sandbox) grantHost(g *liveGrant) (notes []string, err error) {
	if err := checkHost(s.grants.base, g.Host); err != nil {
		return nil, err
	}
	if g.host, err = policy.ParseHost(g.Host, grantOrigin()); err != nil {
		return nil, err
	}
	if err := checkHostOnWall(s.wall.Name, g.Host); err != nil {
		return nil, err
	}
	if lack, lacking := s.wall.Lacking(boundary.AnyPort); lacking && g.host.Port == 0 && g.host.Name != "localhost" && !g.host.Prefix.IsValid() {
		notes = append(notes, fmt.Sprintf("in the %s boundary, %s", s.wall.Name, lack.Effect))
	}
	if g.For > 0 && slices.ContainsFunc(s.grants.base.Network.AllowedDomains, func(rule policy.HostRule) bool { return covers(rule, g.host) }) {
		notes = append(notes, "it stays allowed afterwards, by "+decideEntry(s.grants.base, g.host).Reason())
	}
	s.grants.live = append(s.grants.live, g)
	s.storePolicy()
	if err := s.forwardHostPorts(); err != nil {
		s.grants.drop(g)
		s.enforce()
		return nil, err
	}
	return notes, nil
}

// covers reports whether all that inner allows, outer does too.
func covers(outer, inner policy.HostRule) bool {
	switch {
	case outer.Port != 0 && outer.Port != inner.Port:
		return false
	case inner.Wildcard:
		return outer.Wildcard && (outer.Name == inner.Name || outer.Matches(inner.Name, 0))
	case inner.Prefix.IsValid():
		return outer.Matches(inner.Prefix.Addr().String(), 0) && (inner.Prefix.IsSingleIP() || outer.Prefix.IsValid() && outer.Prefix.Bits() <= inner.Prefix.Bits())
	}
	return outer.Matches(inner.Name, 0)
}

// revokeHost takes away the entries that text covers: grants, and for this
// sandbox also those of its policy.
func (s *Sandbox) revokeHost(text string) (notes []string, err error) {
	target, err := policy.ParseHost(text, grantOrigin())
	if err != nil {
		return nil, err
	}
	if s.sharesLoopback() && (target.Name == "localhost" || target.Prefix.Addr().IsLoopback()) {
		return nil, s.wall.Require(boundary.OwnLoopback, "revoking "+target.Text)
	}
	narrowed := *s.grants.base
	narrowed.Network.AllowedDomains = slices.DeleteFunc(slices.Clone(narrowed.Network.AllowedDomains), func(rule policy.HostRule) bool {
		if !covers(target, rule) {
			return false
		}
		s.recordGrant(Grant{Host: rule.Text}, journal.Deny, "paddock revoke", "listed in "+rule.Origin.String())
		if rule.Origin.Layer != policy.LayerFlag {
			notes = append(notes, fmt.Sprintf("later sandboxes still get %s, from %s", rule.Text, rule.Origin))
		}
		return true
	})
	listed := len(narrowed.Network.AllowedDomains) < len(s.grants.base.Network.AllowedDomains)
	s.grants.base = &narrowed
	granted, err := s.withdrawAll(func(g *liveGrant) bool { return g.Host != "" && covers(target, g.host) })
	s.enforce()
	switch decision := decideEntry(s.Policy(), target); {
	case decision.Allow:
		remedy := "revoke that entry instead"
		if !slices.ContainsFunc(s.Policy().Network.AllowedDomains, target.Overlaps) {
			remedy = `start again with the host in "network.deniedDomains"`
		}
		return nil, fault.New(fmt.Sprintf("%s is still allowed, by %s", target.Text, decision.Reason()), remedy)
	case !listed && !granted:
		return nil, s.notGranted(target.Text)
	}
	return notes, err
}

func (s *Sandbox) grantPort(g *liveGrant) error {
	stop, err := s.publish(g.Port)
	if err != nil {
		return err
	}
	g.undo = func() error {
		stop()
		return nil
	}
	s.grants.live = append(s.grants.live, g)
	return nil
}

// revokePort also closes a port that the policy published.
func (s *Sandbox) revokePort(grant Grant) error {
	granted, err := s.withdrawAll(func(g *liveGrant) bool { return g.Port == grant.Port })
	if s.unpublish(grant.Port) {
		s.recordGrant(grant, journal.Deny, "paddock revoke", "")
	} else if !granted {
		return s.notGranted(grant.String())
	}
	return err
}
