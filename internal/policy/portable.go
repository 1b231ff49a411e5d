package policy

import (
	"cmp"
	"errors"
	"fmt"
)

// Portable is a merged policy's word on the network, in a form that a server can
// be sent. Unlike a policy file it names nothing of the sender's machine.
type Portable struct {
	AllowedDomains []string       `json:"allowedDomains,omitempty"`
	DeniedDomains  []string       `json:"deniedDomains,omitempty"`
	AllowUnlisted  bool           `json:"allowUnlisted,omitempty"`
	Off            bool           `json:"off,omitempty"`
	BodyIsWrite    bool           `json:"bodyIsWrite,omitempty"`
	Rules          []PortableRule `json:"rules,omitempty"`
}

// PortableRule is a RequestRule.
type PortableRule struct {
	Host string `json:"host"`
	// Allow is null to admit every request, and empty to admit none.
	Allow          []string `json:"allow"`
	Deny           []string `json:"deny,omitempty"`
	FetchOnly      bool     `json:"fetchOnly,omitempty"`
	NoEncodedSlash bool     `json:"noEncodedSlash,omitempty"`
	// Group joins the rules whose allow lists add up. A request must pass each group.
	Group uint8 `json:"group,omitempty"`
}

// Portable returns the rules that decide hosts and requests. A host that would be
// asked about is refused.
func (p *Policy) Portable() Portable {
	n := p.Network
	hostText := func(rule HostRule) string { return rule.Text }
	value := func(s Setting[string]) string { return s.Value }
	out := Portable{
		AllowedDomains: texts(n.AllowedDomains, hostText), DeniedDomains: texts(n.DeniedDomains, hostText),
		AllowUnlisted: n.Unlisted.Value == UnlistedAllow, Off: n.Off.Value, BodyIsWrite: n.BodyIsWrite.Value,
	}
	for _, rule := range n.Rules {
		sent := PortableRule{
			Host: rule.Host.Text, Allow: texts(rule.Allow, value), Deny: texts(rule.Deny, value),
			FetchOnly: rule.FetchOnly, NoEncodedSlash: rule.NoEncodedSlash,
		}
		if rule.Ceiling {
			sent.Group = 1 + uint8(rule.Origin.Layer) //nolint:gosec // there are ten layers
		}
		out.Rules = append(out.Rules, sent)
	}
	return out
}

// texts keeps a nil list apart from an empty one.
func texts[T any](list []T, text func(T) string) []string {
	if list == nil {
		return nil
	}
	all := make([]string, len(list))
	for i, each := range list {
		all[i] = text(each)
	}
	return all
}

// Size counts the entries.
func (t Portable) Size() int {
	size := len(t.AllowedDomains) + len(t.DeniedDomains)
	for _, rule := range t.Rules {
		size += 1 + len(rule.Allow) + len(rule.Deny)
	}
	return size
}

// Policy checks the rules, and returns a policy that decides as the sender's does.
func (t Portable) Policy() (*Policy, error) {
	var failure error
	origin := Origin{Layer: LayerFile, File: "the client's policy"}
	hosts := func(parse func(string, Origin) (HostRule, error), list ...string) (rules []HostRule) {
		for _, text := range list {
			rule, err := parse(text, origin)
			rules, failure = append(rules, rule), cmp.Or(failure, err)
		}
		return rules
	}
	requests := func(list []string) []Setting[string] {
		if list == nil {
			return nil
		}
		patterns := make([]Setting[string], len(list))
		for i, text := range list {
			clean, err := CleanRequestPattern(text)
			patterns[i], failure = Setting[string]{clean, origin}, cmp.Or(failure, err)
		}
		return patterns
	}
	n := Network{
		AllowedDomains: hosts(ParseHost, t.AllowedDomains...), DeniedDomains: hosts(ParseDeniedHost, t.DeniedDomains...),
		Unlisted: Setting[Unlisted]{UnlistedDeny, origin}, Off: Setting[bool]{t.Off, origin}, BodyIsWrite: Setting[bool]{t.BodyIsWrite, origin},
	}
	if t.AllowUnlisted {
		n.Unlisted.Value = UnlistedAllow
	}
	for _, rule := range t.Rules {
		if rule.Host == "" {
			return nil, errors.New("a rule has no host")
		}
		n.Rules = append(n.Rules, RequestRule{
			Host: hosts(ParseDeniedHost, rule.Host)[0], Allow: requests(rule.Allow), Deny: requests(rule.Deny),
			FetchOnly: rule.FetchOnly, NoEncodedSlash: rule.NoEncodedSlash,
			Ceiling: true, Origin: Origin{Layer: Layer(rule.Group), File: origin.File},
		})
	}
	if failure != nil {
		return nil, fmt.Errorf("%s: %w", origin.File, failure)
	}
	return &Policy{Network: n, allowed: indexHosts(n.AllowedDomains), denied: indexHosts(n.DeniedDomains)}, nil
}

// NarrowedBy returns a policy that allows only the hosts and requests that both p
// and other do; p is not changed. It takes the place of any earlier other, and nil is none.
func (p *Policy) NarrowedBy(other *Policy) *Policy {
	next := *p
	if next.narrower = other; other != nil && other.Network.BodyIsWrite.Value {
		next.Network.BodyIsWrite = other.Network.BodyIsWrite
	}
	return &next
}

// narrowed returns the refusal, if any, of the policy that narrows p.
func (p *Policy) narrowed(decide func(*Policy) Decision) (Decision, bool) {
	if p.narrower == nil {
		return Decision{}, false
	}
	decision := decide(p.narrower)
	return decision, !decision.Allow
}
