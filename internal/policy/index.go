package policy

import (
	"iter"
	"net/netip"
	"slices"
	"strings"
)

// shortList is the length up to which a scan is cheaper than making an index.
const shortList = 128

// hostIndex finds the entries of a long list that may match a host. The zero
// index scans.
type hostIndex struct {
	list   []HostRule
	names  map[string][]int
	ranges map[netip.Prefix][]int
	// lengths has each prefix length in ranges once.
	lengths []int
}

func indexHosts(list []HostRule) hostIndex {
	if len(list) <= shortList {
		return hostIndex{}
	}
	x := hostIndex{list: list, names: make(map[string][]int, len(list)), ranges: map[netip.Prefix][]int{}}
	for i, rule := range list {
		if !rule.Prefix.IsValid() {
			x.names[rule.Name] = append(x.names[rule.Name], i)
			continue
		}
		x.ranges[rule.Prefix] = append(x.ranges[rule.Prefix], i)
		if !slices.Contains(x.lengths, rule.Prefix.Bits()) {
			x.lengths = append(x.lengths, rule.Prefix.Bits())
		}
	}
	return x
}

// matching yields the entries of list that match, in the list's order. An index
// that was made for another list is not used.
func (x *hostIndex) matching(list []HostRule, host string, port int) iter.Seq[HostRule] {
	return func(yield func(HostRule) bool) {
		if len(list) == 0 || len(x.list) != len(list) || &x.list[0] != &list[0] || isLocalhost(host) {
			for i := range list {
				if list[i].Matches(host, port) && !yield(list[i]) {
					return
				}
			}
			return
		}
		for _, i := range x.candidates(host) {
			if list[i].Matches(host, port) && !yield(list[i]) {
				return
			}
		}
	}
}

func (x *hostIndex) candidates(host string) []int {
	found := slices.Clone(x.names[""])
	if addr, ok := parseAddr(host); ok {
		for _, bits := range x.lengths {
			if prefix, err := addr.Prefix(bits); err == nil {
				found = append(found, x.ranges[prefix]...)
			}
		}
	} else {
		for name := host; name != ""; _, name, _ = strings.Cut(name, ".") {
			found = append(found, x.names[name]...)
		}
	}
	slices.Sort(found)
	return found
}
