package convert

import (
	"fmt"
	"maps"
	"net"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"paddock/internal/policy"
)

// shellNetwork converts OpenShell's endpoints. They combine, so each host and
// port is judged with all the endpoints that touch it.
type shellNetwork struct {
	*Result
	middlewares map[string]shellMiddleware
	targets     []shellTarget
}

// shellTarget is an endpoint at one of its ports.
type shellTarget struct {
	shellEndpoint
	key  string
	port int
	// entry is its host and port for paddock, or empty if that cannot be said.
	entry string
}

func (t shellTarget) String() string { return net.JoinHostPort(t.Host, strconv.Itoa(t.port)) }

// inspected reports whether OpenShell reads the requests; otherwise its rules do nothing.
func (e shellEndpoint) inspected() bool {
	protocol := strings.ToLower(e.Protocol)
	return protocol != "" && protocol != "tcp" && protocol != "sql" && !strings.EqualFold(e.TLS, "skip")
}

// enforced is false for anything but the exact word: the default only logs.
func (e shellEndpoint) enforced() bool { return e.inspected() && e.Enforcement == "enforce" }

func (n *shellNetwork) addPolicy(key string, p shellPolicy) {
	var programs []string
	for _, binary := range p.Binaries {
		programs = append(programs, binary.Path)
	}
	var hosts []string
	for _, endpoint := range p.Endpoints {
		endpoint.Host = strings.TrimSuffix(strings.ToLower(endpoint.Host), ".")
		ports := endpoint.Ports
		if len(ports) == 0 {
			ports = []uint16{endpoint.Port}
		}
		for _, port := range ports {
			target := shellTarget{shellEndpoint: endpoint, key: key, port: int(port)}
			if add(&hosts, target.String()); programs != nil {
				target.entry = n.entryFor(target)
				n.targets = append(n.targets, target)
			}
		}
	}
	switch {
	case hosts == nil:
	case programs == nil:
		n.notef(key, "it lists no binaries, so OpenShell lets nothing use it; left out %s", strings.Join(hosts, ", "))
	case !slices.Contains(programs, "/**"):
		n.notef(key, "OpenShell lets only the binaries %s use these hosts; in paddock the whole sandbox may", strings.Join(programs, ", "))
	}
}

func (n *shellNetwork) entryFor(t shellTarget) string {
	name, deep := strings.CutPrefix(t.Host, "**.")
	rule, err := policy.ParseHost(net.JoinHostPort(name, strconv.Itoa(t.port)), policy.Origin{})
	addr := rule.Prefix.Addr()
	var why string
	switch {
	case t.Host == "":
		why = "paddock allows no name for the addresses that it resolves to; list the names"
	case strings.Contains(name, "*"):
		why = "its * stands for one label, and paddock's for any number; list the names in full"
	case err != nil:
		why = err.Error()
	case rule.Name == "localhost" || addr.IsLoopback() || addr.IsLinkLocalUnicast() || addr.IsUnspecified():
		why = "OpenShell never grants loopback or link-local addresses"
	case strings.Contains(name, "/") || (deep && (addr.IsValid() || !strings.Contains(name, "."))):
		why = "OpenShell does not take this as a host"
	case deep:
		return "*." + rule.Text
	default:
		return rule.Text
	}
	n.notef(t.key, "left out %s: %s", t, why)
	return ""
}

// hostMatches is OpenShell's host glob: * stays within a label, and ** is one or more.
func hostMatches(glob, host string) bool {
	glob = strings.ToLower(glob)
	if domain, deep := strings.CutPrefix(glob, "**."); deep {
		for _, rest, more := strings.Cut(host, "."); more; _, rest, more = strings.Cut(rest, ".") {
			if hostMatches(domain, rest) {
				return true
			}
		}
		return false
	}
	matched, _ := path.Match(strings.ReplaceAll(glob, ".", "/"), strings.ReplaceAll(host, ".", "/"))
	return matched || glob == "**"
}

// hostsMeet errs towards true when both are globs.
func hostsMeet(glob, host string) bool {
	domain, deep := strings.CutPrefix(host, "**.")
	if !deep || !strings.Contains(glob, "*") {
		return glob == "" || hostMatches(glob, host) || hostMatches(host, strings.ToLower(glob))
	}
	tail := strings.ToLower(glob[strings.LastIndexByte(glob, '*')+1:])
	return strings.HasSuffix("."+domain, tail) || strings.HasSuffix(tail, "."+domain)
}

func (n *shellNetwork) convert() {
	var done []string
	for _, target := range n.targets {
		if target.entry == "" || slices.Contains(done, target.entry) {
			continue
		}
		done = append(done, target.entry)
		group, why := n.group(target)
		if why == "" {
			why = n.limitAddresses(target, group)
		}
		if why != "" {
			n.notef(target.key, "left out %s: %s", target, why)
			// A wildcard that is kept must not let it back in.
			if slices.ContainsFunc(n.targets, func(t shellTarget) bool {
				return t.entry != "" && t.entry != target.entry && covers(t.entry, target.entry)
			}) {
				add(&n.Network.DeniedDomains, target.entry)
			}
			continue
		}
		add(&n.Network.AllowedDomains, target.entry)
		n.addRules(target, group)
	}
}

// group returns the endpoints that apply to all of target, or why it cannot be kept.
func (n *shellNetwork) group(target shellTarget) (group []shellTarget, why string) {
	for _, name := range slices.Sorted(maps.Keys(n.middlewares)) {
		scope := n.middlewares[name].Endpoints
		excluded := !strings.Contains(target.Host, "*") && slices.ContainsFunc(scope.Exclude, func(glob string) bool { return hostMatches(glob, target.Host) })
		if !excluded && (scope.Include == nil || slices.ContainsFunc(scope.Include, func(glob string) bool { return hostsMeet(glob, target.Host) })) {
			return nil, fmt.Sprintf("the middleware %s filters its requests, and paddock cannot", name)
		}
	}
	for _, other := range n.targets {
		switch {
		case other.port != target.port || !hostsMeet(other.Host, target.Host):
		case other.entry != "" && !covers(other.entry, target.entry):
			// It is a part of target, and gets entries of its own.
		case other.entry != "" || (other.Host != "" && !strings.Contains(target.Host, "*")):
			group = append(group, other)
		case other.inspected() || other.AllowedIPs != nil && other.Host != "":
			return nil, fmt.Sprintf("%s limits a part of it that paddock cannot name", other.key)
		}
	}
	return group, ""
}

// limitAddresses says "allowed_ips" by denying all other addresses at that
// port, which is exact only while no other host has the port.
func (n *shellNetwork) limitAddresses(target shellTarget, group []shellTarget) (why string) {
	i := slices.IndexFunc(group, func(t shellTarget) bool { return len(t.AllowedIPs) > 0 })
	if i < 0 {
		return ""
	}
	listed := group[i].AllowedIPs
	if slices.ContainsFunc(n.targets, func(t shellTarget) bool {
		return t.entry != "" && t.port == target.port && !slices.Equal(t.AllowedIPs, listed)
	}) {
		return "paddock cannot keep one host to its allowed_ips while others share the port"
	}
	var kept []netip.Prefix
	for _, text := range listed {
		rule, _ := policy.ParseHost(text, policy.Origin{})
		if !rule.Prefix.IsValid() {
			return fmt.Sprintf("%q in allowed_ips is no address or range", text)
		}
		kept = append(kept, rule.Prefix)
	}
	for _, all := range []netip.Addr{netip.IPv4Unspecified(), netip.IPv6Unspecified()} {
		for _, rest := range without(netip.PrefixFrom(all, 0), kept) {
			add(&n.Network.DeniedDomains, net.JoinHostPort(rest.String(), strconv.Itoa(target.port)))
		}
	}
	n.notef(target.key, "allowed_ips of %s becomes a denial of every other address at port %d, for any host", target, target.port)
	if strings.Contains(target.Host, "*") {
		n.notef(target.key, "a wildcard does not reach private addresses in paddock; list the hosts of %s in full", target)
	}
	return ""
}

// without returns the fewest ranges that cover whole but for the holes.
func without(whole netip.Prefix, holes []netip.Prefix) []netip.Prefix {
	if !slices.ContainsFunc(holes, whole.Overlaps) {
		return []netip.Prefix{whole}
	}
	if slices.ContainsFunc(holes, func(hole netip.Prefix) bool { return hole.Overlaps(whole) && hole.Bits() <= whole.Bits() }) {
		return nil
	}
	upper := whole.Addr().AsSlice()
	upper[whole.Bits()/8] |= 0x80 >> (whole.Bits() % 8)
	second, _ := netip.AddrFromSlice(upper)
	return append(without(netip.PrefixFrom(whole.Addr(), whole.Bits()+1), holes), without(netip.PrefixFrom(second, whole.Bits()+1), holes)...)
}
