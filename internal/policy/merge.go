package policy

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Skip is an entry that has no effect, and why.
type Skip struct {
	Entry
	Why SkipReason
}

// SkipReason completes "skipped because".
type SkipReason string

// The reasons for which an entry is skipped.
const (
	SkipUnset     SkipReason = "a variable in it is not set"
	SkipUntrusted SkipReason = "the project's policy is not trusted"
	SkipSystem    SkipReason = "this machine's policy does not let it be lifted"
)

// Merge joins documents in the order of their layers, and within a layer in the
// order given. Lists add up and a later setting wins, but nothing lifts the
// system layer's denials and limits, and an untrusted document only narrows.
// The documents are not changed.
func Merge(documents ...*Document) (*Policy, []Skip) {
	documents = slices.Clone(documents)
	slices.SortStableFunc(documents, func(a, b *Document) int { return cmp.Compare(a.Layer, b.Layer) })
	m := merger{p: &Policy{}}
	m.p.Boundary.Value, m.p.Network.Defaults.Value, m.p.Network.Unlisted.Value = DefaultBoundary, true, UnlistedDeny
	for _, doc := range documents {
		m.skipped = append(m.skipped, doc.Skipped...)
		m.denials(doc)
		m.settings(doc)
		if doc.Untrusted {
			m.skip(SkipUntrusted, openings(&doc.Rules))
		} else {
			m.open(doc)
		}
		if doc.Layer == LayerSystem {
			m.system = *m.p
		}
	}
	m.allowExec(documents)
	m.noteCappedRules(documents)
	m.finishNetwork()
	return m.p, m.skipped
}

type merger struct {
	p *Policy
	// system is the policy as the system layer left it.
	system  Policy
	skipped []Skip
}

func (m *merger) skip(why SkipReason, rules *Policy) {
	for _, entry := range rules.Entries() {
		m.skipped = append(m.skipped, Skip{entry, why})
	}
}

// denials adds the lists that can only narrow.
func (m *merger) denials(doc *Document) {
	p, from := m.p, &doc.Rules
	p.Filesystem.DenyRead = append(p.Filesystem.DenyRead, from.Filesystem.DenyRead...)
	p.Filesystem.DenyWrite = append(p.Filesystem.DenyWrite, from.Filesystem.DenyWrite...)
	p.Network.DeniedDomains = append(p.Network.DeniedDomains, from.Network.DeniedDomains...)
	p.Process.DenyExec = append(p.Process.DenyExec, from.Process.DenyExec...)
	for _, rule := range from.Network.Rules {
		rule.Ceiling = doc.Untrusted || doc.Layer == LayerSystem
		p.Network.Rules = append(p.Network.Rules, rule)
	}
	if from.Network.Off.Value {
		p.Network.Off = from.Network.Off
	}
}

// openings returns the part of a document that can only widen.
func openings(from *Policy) *Policy {
	return &Policy{
		Filesystem: Filesystem{AllowRead: from.Filesystem.AllowRead, AllowWrite: from.Filesystem.AllowWrite, AllowDevices: from.Filesystem.AllowDevices},
		Network:    Network{AllowedDomains: from.Network.AllowedDomains, AllowUnixSockets: from.Network.AllowUnixSockets, PublishPorts: from.Network.PublishPorts},
		// A variable such as BASH_ENV or a base URL steers what runs inside.
		Env:     from.Env,
		Secrets: from.Secrets,
		Logins:  from.Logins,
	}
}

func (m *merger) open(doc *Document) {
	p, from := m.p, openings(&doc.Rules)
	openPaths(m, from, func(p *Policy) *[]PathRule { return &p.Filesystem.AllowRead })
	openPaths(m, from, func(p *Policy) *[]PathRule { return &p.Filesystem.AllowWrite })
	openPaths(m, from, func(p *Policy) *[]PathRule { return &p.Filesystem.AllowDevices })
	openPaths(m, from, func(p *Policy) *[]PathRule { return &p.Network.AllowUnixSockets })
	p.Network.AllowedDomains = append(p.Network.AllowedDomains, from.Network.AllowedDomains...)
	published := map[int]bool{}
	p.Network.PublishPorts = slices.DeleteFunc(slices.Concat(p.Network.PublishPorts, from.Network.PublishPorts), func(port Setting[int]) bool {
		again := published[port.Value]
		published[port.Value] = true
		return again
	})
	for _, name := range from.Env.Pass {
		delete(p.Env.Set, name.Value)
	}
	p.Env.Pass = append(p.Env.Pass, from.Env.Pass...)
	for name, value := range from.Env.Set {
		put(&p.Env.Set, name, value)
	}
	p.Logins = append(p.Logins, from.Logins...)
	for name, secret := range from.Secrets {
		// Hosts add up only for one source: a new value does not go to the old hosts.
		if earlier, ok := p.Secrets[name]; ok && (secret.From == "" || secret.From == earlier.From) {
			secret.From, secret.For = earlier.From, cmp.Or(secret.For, earlier.For)
			secret.Hosts = slices.Concat(earlier.Hosts, secret.Hosts)
		}
		put(&p.Secrets, name, secret)
	}
}

func openPaths(m *merger, from *Policy, field func(*Policy) *[]PathRule) {
	for _, rule := range *field(from) {
		if !m.system.liftsSystemDenial(rule) {
			*field(m.p) = append(*field(m.p), rule)
			continue
		}
		var lifted Policy
		*field(&lifted) = []PathRule{rule}
		m.skip(SkipSystem, &lifted)
	}
}

func (m *merger) settings(doc *Document) {
	turnsOn := func(next, now bool) bool { return next && !now }
	turnsOff := func(next, now bool) bool { return now && !next }
	openness := []Unlisted{UnlistedDeny, UnlistedAsk, UnlistedAllow}
	set(m, doc, func(p *Policy) *Setting[string] { return &p.Boundary }, func(next, now string) bool { return next != now })
	set(m, doc, func(p *Policy) *Setting[string] { return &p.Image }, func(next, now string) bool { return next != now })
	set(m, doc, func(p *Policy) *Setting[string] { return &p.Process.User }, func(next, now string) bool { return next != now })
	set(m, doc, func(p *Policy) *Setting[bool] { return &p.Filesystem.AllowGitConfig }, turnsOn)
	set(m, doc, func(p *Policy) *Setting[bool] { return &p.Filesystem.ReadOnlyStart }, turnsOff)
	set(m, doc, func(p *Policy) *Setting[bool] { return &p.Network.BodyIsWrite }, turnsOff)
	set(m, doc, func(p *Policy) *Setting[bool] { return &p.Network.DenyOwnAddresses }, turnsOff)
	set(m, doc, func(p *Policy) *Setting[bool] { return &p.Filesystem.AllowAllRecords }, turnsOn)
	set(m, doc, func(p *Policy) *Setting[bool] { return &p.Network.Defaults }, turnsOn)
	set(m, doc, func(p *Policy) *Setting[bool] { return &p.Process.AllowNested }, turnsOn)
	set(m, doc, func(p *Policy) *Setting[bool] { return &p.Desktop.OpenLinks }, turnsOn)
	set(m, doc, func(p *Policy) *Setting[bool] { return &p.Desktop.PasteImages }, turnsOn)
	set(m, doc, func(p *Policy) *Setting[Unlisted] { return &p.Network.Unlisted }, func(next, now Unlisted) bool {
		return slices.Index(openness, next) > slices.Index(openness, now)
	})
	set(m, doc, func(p *Policy) *Setting[int64] { return &p.Limits.Memory }, raises)
	set(m, doc, func(p *Policy) *Setting[float64] { return &p.Limits.CPUs }, raises)
	set(m, doc, func(p *Policy) *Setting[int] { return &p.Limits.PIDs }, raises)
	set(m, doc, func(p *Policy) *Setting[time.Duration] { return &p.Limits.Time }, raises)
}

func raises[T ~int | ~int64 | ~float64](next, now T) bool { return now != 0 && next > now }

func set[T any](m *merger, doc *Document, field func(*Policy) *Setting[T], widens func(next, now T) bool) {
	next, ceiling := *field(&doc.Rules), *field(&m.system)
	var refused Policy
	switch {
	case !next.IsSet():
	case doc.Layer > LayerSystem && ceiling.Origin.Layer == LayerSystem && widens(next.Value, ceiling.Value):
		*field(&refused) = next
		m.skip(SkipSystem, &refused)
	case doc.Untrusted && widens(next.Value, field(m.p).Value):
		*field(&refused) = next
		m.skip(SkipUntrusted, &refused)
	default:
		*field(m.p) = next
	}
}

// allowExec is merged apart, because the first entry narrows and each further
// one widens. An untrusted list counts only if no other layer has one.
func (m *merger) allowExec(documents []*Document) {
	var system, trusted, untrusted []Setting[string]
	for _, doc := range documents {
		switch list := doc.Rules.Process.AllowExec; {
		case doc.Layer == LayerSystem:
			system = append(system, list...)
		case doc.Untrusted:
			untrusted = append(untrusted, list...)
		default:
			trusted = append(trusted, list...)
		}
	}
	for _, tier := range []struct {
		list []Setting[string]
		why  SkipReason
	}{{system, ""}, {trusted, SkipSystem}, {untrusted, SkipUntrusted}} {
		if len(m.p.Process.AllowExec) == 0 {
			m.p.Process.AllowExec = tier.list
			continue
		}
		listed := map[string]bool{}
		for _, program := range m.p.Process.AllowExec {
			listed[program.Value] = true
		}
		more := slices.DeleteFunc(tier.list, func(program Setting[string]) bool { return listed[program.Value] })
		m.skip(tier.why, &Policy{Process: Process{AllowExec: more}})
	}
}

// noteCappedRules names the allow entries that cannot add to another layer's
// list for the same host. They stay, since their own list still narrows.
func (m *merger) noteCappedRules(documents []*Document) {
	var system, trusted []RequestRule
	for _, rule := range m.p.Network.Rules {
		switch {
		case rule.Allow == nil:
		case rule.Origin.Layer == LayerSystem:
			system = append(system, rule)
		case !rule.Ceiling:
			trusted = append(trusted, rule)
		}
	}
	for _, doc := range documents {
		for _, rule := range doc.Rules.Network.Rules {
			if doc.Layer != LayerSystem && !m.noteCapped(rule, system, SkipSystem) && doc.Untrusted {
				m.noteCapped(rule, trusted, SkipUntrusted)
			}
		}
	}
}

func (m *merger) noteCapped(rule RequestRule, caps []RequestRule, why SkipReason) bool {
	var group []RequestRule
	for _, other := range caps {
		if other.Host.Overlaps(rule.Host) {
			group = append(group, other)
		}
	}
	if group == nil {
		return false
	}
	beyond := slices.DeleteFunc(slices.Clone(rule.Allow), func(entry Setting[string]) bool {
		method, path := splitPattern(entry.Value)
		_, within := admittedBy(group, method, path)
		return within
	})
	if len(beyond) > 0 {
		m.skip(why, &Policy{Network: Network{Rules: []RequestRule{{Host: rule.Host, Allow: beyond}}}})
	}
	return len(beyond) > 0
}

func (m *merger) finishNetwork() {
	network := &m.p.Network
	if !network.Defaults.Value {
		network.AllowedDomains = slices.DeleteFunc(network.AllowedDomains, func(rule HostRule) bool { return rule.Origin.Layer <= LayerProfile })
	}
	for _, name := range slices.Sorted(maps.Keys(m.p.Secrets)) {
		network.AllowedDomains = append(network.AllowedDomains, m.p.Secrets[name].Hosts...)
	}
	m.p.allowed, m.p.denied = indexHosts(network.AllowedDomains), indexHosts(network.DeniedDomains)
}
