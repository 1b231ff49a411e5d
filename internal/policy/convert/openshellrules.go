package convert

import (
	"slices"
	"strings"
)

var shellPresets = map[string][]string{
	"read-only":  {"GET", "HEAD", "OPTIONS"},
	"read-write": {"GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH"},
	"full":       {"*"},
}

// addRules adds the request rule for target from the endpoints that apply to it.
func (n *shellNetwork) addRules(target shellTarget, group []shellTarget) {
	// Allow lists add up, so an open list for a wildcard would lift the rules of a host within it.
	enforced := slices.ContainsFunc(n.targets, func(t shellTarget) bool {
		return t.enforced() && t.port == target.port && hostsMeet(t.Host, target.Host)
	})
	rule := Rule{Host: target.entry, Allow: []string{}}
	inspected, plain := false, ""
	for _, t := range group {
		if t.Credentials.Binding != nil || t.Credentials.Signing != "" {
			n.once(t.key, `the credentials for %s lie outside this file; add them to "secrets"`, t)
		}
		if !t.inspected() {
			if plain = t.key; t.Access != "" || len(t.Rules)+len(t.DenyRules) > 0 {
				n.once(t.key, "OpenShell does not apply the rules of %s, as it does not inspect its requests; they are left out", t)
			}
			continue
		}
		if inspected = true; !t.AllowEncodedSlash {
			rule.AllowEncodedSlash = new(false)
		}
		if enforced {
			n.enforce(t, &rule)
			continue
		}
		add(&rule.Allow, requests([]string{"*"}, n.allowPaths(t, "/**")...)...)
		if t.Access != "full" || len(t.DenyRules) > 0 {
			n.once(t.key, "OpenShell only logs what breaks the rules of %s (enforcement is not enforce); they are left out", t)
		}
	}
	if !inspected {
		return
	}
	if plain != "" {
		n.once(plain, "%s has request rules in another endpoint, which now hold for every program", target)
	}
	if rule.Deny != nil {
		n.once("", "paddock matches a deny rule in any case, and with or without a final slash")
	}
	n.Network.Rules = append(n.Network.Rules, rule)
}

// once is notef for what several hosts can each give rise to.
func (n *shellNetwork) once(key, format string, args ...any) {
	n.notef(key, format, args...)
	if last := len(n.Notes) - 1; slices.Contains(n.Notes[:last], n.Notes[last]) {
		n.Notes = n.Notes[:last]
	}
}

func (n *shellNetwork) enforce(t shellTarget, rule *Rule) {
	if !t.enforced() {
		n.once(t.key, "the rules of %s were only logged, and are now enforced, as those of another endpoint there are", t)
	}
	protocol := strings.ToLower(t.Protocol)
	if protocol != "rest" {
		n.enforceOther(t, protocol, rule)
		return
	}
	if methods, known := shellPresets[t.Access]; known {
		add(&rule.Allow, requests(methods, n.allowPaths(t, "/**")...)...)
	} else if t.Access != "" {
		n.once(t.key, "access %q of %s is no preset, so it grants nothing", t.Access, t)
	}
	for _, each := range t.Rules {
		methods := shellMethods(each.Allow.Method)
		if each.Allow.conditional() || methods == nil {
			n.once(t.key, "left out the rule %s %s of %s: paddock judges a method and a path, not a query", each.Allow.Method, each.Allow.Path, t)
			continue
		}
		add(&rule.Allow, requests(methods, n.allowPaths(t, each.Allow.Path)...)...)
	}
	for _, each := range t.DenyRules {
		methods := shellMethods(each.Method)
		if methods == nil {
			methods = []string{"*"}
		}
		if each.conditional() {
			n.once(t.key, "the deny rule %s %s of %s now holds whatever the query", each.Method, each.Path, t)
		}
		add(&rule.Deny, requests(methods[:1], n.denyPath(t, each.Path))...)
	}
}

// enforceOther is for the protocols whose rules look into messages. Unless they
// limit nothing, the endpoint's path is closed, so that no other rule opens it.
func (n *shellNetwork) enforceOther(t shellTarget, protocol string, rule *Rule) {
	if t.Access == "full" && len(t.DenyRules) == 0 && protocol == "websocket" {
		add(&rule.Allow, requests([]string{"GET"}, n.allowPaths(t, "/**")...)...)
		return
	}
	n.once(t.key, "paddock cannot judge %s messages, so that endpoint of %s is refused", protocol, t)
	add(&rule.Deny, "* "+n.denyPath(t, t.Path))
}

func shellMethods(method string) []string {
	switch method = strings.ToUpper(method); {
	case method == "GET":
		return []string{"GET", "HEAD"}
	case method == "*", method != "" && strings.Trim(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-") == "":
		return []string{method}
	}
	return nil
}

func isEveryPath(glob string) bool { return glob == "**" || glob == "/**" }

// allowPaths returns patterns that match no more than glob does within the endpoint's path.
func (n *shellNetwork) allowPaths(t shellTarget, glob string) []string {
	within, ok := intersect(t.Path, glob)
	if ok && isEveryPath(within) {
		return []string{"/**"}
	}
	segments := strings.Split(within, "/")
	for i, segment := range segments {
		if segment == "**" {
			segments[i] = "*/**" // paddock's ** also matches no segment at all
		} else if strings.Contains(segment, "**") {
			segments[i] = strings.ReplaceAll(segment, "**", "*")
			n.once(t.key, "** within a segment of %s%s no longer crosses a slash", t, within)
		}
	}
	pattern := strings.Join(segments, "/")
	if !ok || !sayable(pattern) || strings.Contains(pattern, "%") {
		n.once(t.key, "left out the path %q of %s: paddock cannot say it exactly", glob, t)
		return nil
	}
	if folder, whole := strings.CutSuffix(pattern, "*/**"); whole && strings.HasSuffix(within, "/**") {
		return []string{folder, pattern}
	}
	return []string{pattern}
}

// denyPath returns a pattern that matches at least what glob does.
func (n *shellNetwork) denyPath(t shellTarget, glob string) string {
	if glob == "" {
		glob = "/**"
	}
	if within, ok := intersect(t.Path, glob); ok {
		glob = within
	} else {
		n.once(t.key, "the deny rule for %q of %s now holds outside %s too", glob, t, t.Path)
	}
	if isEveryPath(glob) {
		return "/**"
	}
	if sayable(glob) {
		// A * that ends the path also matches nothing at all in OpenShell, and that is the folder.
		if folder, ok := strings.CutSuffix(glob, "/*"); ok {
			n.once(t.key, "the deny rule for %q of %s now also covers what lies below", glob, t)
			return folder + "/**"
		}
		return glob
	}
	n.once(t.key, "the deny rule for %q of %s is widened to %q", glob, t, allUnder(glob))
	return allUnder(glob)
}

// intersect returns the glob for the paths that both match, where one plainly holds the other.
func intersect(scope, glob string) (string, bool) {
	holds := func(outer, inner string) bool {
		folder, ok := strings.CutSuffix(outer, "/**")
		return isEveryPath(outer) || outer == inner || (ok && strings.HasPrefix(inner, folder+"/"))
	}
	switch {
	case scope == "" || holds(scope, glob):
		return glob, true
	case holds(glob, scope):
		return scope, true
	}
	return "", false
}
