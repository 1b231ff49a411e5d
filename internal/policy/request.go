package policy

import (
	"fmt"
	"slices"
	"strings"
)

// HasRules reports whether requests to this host must pass DecideRequest. Such
// a host may be sent nothing but HTTP.
func (p *Policy) HasRules(unsafeHost string, port int) bool {
	return len(p.Network.Rules) > 0 && len(p.rulesFor(unsafeHost, port)) > 0 || p.narrower != nil && p.narrower.HasRules(unsafeHost, port)
}

func (p *Policy) rulesFor(unsafeHost string, port int) []RequestRule {
	host, err := cleanHost(unsafeHost)
	if err != nil {
		return nil
	}
	var rules []RequestRule
	for i := range p.Network.Rules {
		if rule := &p.Network.Rules[i]; rule.Host.Matches(host, port) {
			rules = append(rules, *rule)
		}
	}
	return rules
}

// DecideRequest judges one HTTP request; rawTarget is as it was sent, query
// included. A deny entry refuses it if any reading of it matches, and an allow
// list admits it only if every reading does. Ask once more for the method in a
// method-override header. As in DecideAddress, a host that DecideHost asks
// about is taken to have been approved.
func (p *Policy) DecideRequest(unsafeHost string, port int, method, rawTarget string) Decision {
	decision := p.DecideHost(unsafeHost, port)
	if !decision.Allow && !decision.Ask {
		return decision
	}
	if refusal, ok := p.narrowed(func(q *Policy) Decision { return q.DecideRequest(unsafeHost, port, method, rawTarget) }); ok {
		return refusal
	}
	decision = Decision{Allow: true, Rule: decision.Rule, Origin: decision.Origin}
	rules := p.rulesFor(unsafeHost, port)
	if len(rules) == 0 {
		return decision
	}
	r, err := readRequest(method, rawTarget)
	if err != nil {
		return rules[0].refuse("cannot be applied, because "+err.Error(), rules[0].Origin, "")
	}
	for _, rule := range rules {
		for _, entry := range rule.Deny {
			if r.anyReading(func(method, path string) bool { return forbids(entry.Value, method, path) }) {
				return rule.refuse(fmt.Sprintf("deny %q", entry.Value), entry.Origin, "remove that entry")
			}
		}
		if rule.NoEncodedSlash && r.anyReading(func(_, path string) bool { return strings.Contains(strings.ToUpper(path), "%2F") }) {
			return rule.refuse("allowEncodedSlash false", rule.Origin, "remove that key")
		}
		if rule.FetchOnly && r.pushes() {
			return rule.refuse(`git "fetch-only"`, rule.Origin, `push from outside the sandbox, or remove "git"`)
		}
	}
	for _, group := range groupRules(rules) {
		verdict := r.pass(group)
		if !verdict.Allow {
			return verdict
		}
		if verdict.Rule != "" {
			decision = verdict
		}
	}
	return decision
}

// groupRules puts together the rules whose allow lists add up. A request must
// pass each group.
func groupRules(rules []RequestRule) [][]RequestRule {
	var groups [][]RequestRule
	for _, rule := range rules {
		i := slices.IndexFunc(groups, func(group []RequestRule) bool {
			return group[0].Ceiling == rule.Ceiling && (!rule.Ceiling || group[0].Origin.Layer == rule.Origin.Layer)
		})
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], rule)
	}
	return groups
}

// pass judges a request by a group's allow lists. Without one, "fetch-only"
// still admits only reading: a push has other forms, such as WebDAV or a forge's API.
func (r request) pass(group []RequestRule) Decision {
	listed := slices.IndexFunc(group, func(rule RequestRule) bool { return rule.Allow != nil })
	fetch := slices.IndexFunc(group, func(rule RequestRule) bool { return rule.FetchOnly })
	if listed < 0 && fetch < 0 {
		return Decision{Allow: true}
	}
	var first Decision
	for _, method := range r.methods {
		for _, path := range r.paths {
			decision, ok := admittedBy(group, method, path)
			switch {
			case ok:
			case fetch >= 0 && (fetches(method, path) || (listed < 0 && reads(method))):
				decision = group[fetch].admit(`git "fetch-only"`, group[fetch].Origin)
			case listed < 0:
				return group[fetch].refuse(`git "fetch-only"`, group[fetch].Origin, `push from outside the sandbox, or remove "git"`)
			default:
				return group[listed].refuse("the allow list does not have this request", group[listed].Origin,
					fmt.Sprintf(`add %.200q to "allow"`, method+" "+path))
			}
			if !first.Allow {
				first = decision
			}
		}
	}
	return first
}

func admittedBy(group []RequestRule, method, path string) (Decision, bool) {
	for _, rule := range group {
		for _, entry := range rule.Allow {
			if admits(entry.Value, method, path) {
				return rule.admit(fmt.Sprintf("allow %q", entry.Value), entry.Origin), true
			}
		}
	}
	return Decision{}, false
}

func (r request) anyReading(test func(method, path string) bool) bool {
	for _, method := range r.methods {
		if slices.ContainsFunc(r.paths, func(path string) bool { return test(method, path) }) {
			return true
		}
	}
	return false
}

func (r request) pushes() bool {
	return slices.ContainsFunc(r.services, func(service string) bool { return strings.Contains(service, "receive-pack") }) ||
		r.anyReading(func(method, path string) bool { return forbids("* /**/git-receive-pack/**", method, path) })
}

func fetches(method, path string) bool {
	return admits("GET /**/info/refs", method, path) || admits("POST /**/git-upload-pack", method, path) ||
		admits("POST /**/info/lfs/objects/batch", method, path)
}

func reads(method string) bool { return method == "GET" || method == "HEAD" || method == "OPTIONS" }

func (r RequestRule) admit(why string, origin Origin) Decision {
	return Decision{Allow: true, Rule: fmt.Sprintf("network.rules for %s: %s", r.Host.Text, why), Origin: origin}
}

func (r RequestRule) refuse(why string, origin Origin, change string) Decision {
	decision := r.admit(why, origin)
	decision.Allow = false
	if change != "" {
		decision.Remedy = changeRemedy(change, origin)
	}
	return decision
}
