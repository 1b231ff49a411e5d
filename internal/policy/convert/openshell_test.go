package convert

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

const enforcing = "port: 443, protocol: rest, enforcement: enforce"

func TestOpenShellEndpoints(t *testing.T) {
	result, p := converted(t, shellPolicyOf(
		`{host: RO.test, `+enforcing+`, access: read-only}`, `{host: ro.test, port: 443}`,
		`{host: rw.test, `+enforcing+`, access: read-write, deny_rules: [{method: get, path: "/admin/**", query: {a: b}}]}`,
		`{host: path.test, `+enforcing+`, path: "/v1/**", rules: [{allow: {method: GET, path: "/**"}}, {allow: {method: PUT, path: /v1/q, query: {a: b}}}]}`,
		`{host: audit.test, port: 443, protocol: rest, access: read-only}`, `{host: plain.test, port: 443, access: read-only}`,
		`{host: graph.test, port: 443, protocol: graphql, enforcement: enforce, access: read-only}`,
		`{host: "*.one.test", port: 443}`, `{host: "**.deep.test", port: 443}`, `{host: localhost, port: 443}`, `{host: other.test, port: 80}`))
	wantRequests(t, p, true, "OPTIONS ro.test/", "PATCH rw.test/x", "HEAD path.test/v1/a/b", "DELETE audit.test/", "DELETE plain.test/", "GET a.b.deep.test/")
	wantRequests(t, p, false, "POST ro.test/", "GET ro.test/a%2Fb", "DELETE rw.test/x", "HEAD rw.test/admin/x", "GET path.test/v1", "GET path.test/v2/a",
		"PUT path.test/v1/q", "POST graph.test/", "GET a.b.one.test/", "GET deep.test/", "GET localhost/", "GET other.test/", "GET built-in.test/")
	wantNotes(t, result, "/usr/bin/curl", "*.one.test", "localhost", "graphql", "only logs", "does not apply the rules of plain.test",
		"PUT /v1/q", "whatever the query", "ro.test:443 has request rules")
}

func TestOpenShellGrantsThatPaddockCannotFilterAreLeftOut(t *testing.T) {
	result, p := converted(t, shellPolicyOf(`{host: a.x.test, port: 443}`, `{host: b.test, port: 443}`)+
		"  nobody: {endpoints: [{host: c.test, port: 443}]}\n"+
		"network_middlewares: {guard: {endpoints: {include: ['*.x.test']}}}\n")
	wantRequests(t, p, true, "GET b.test/")
	wantRequests(t, p, false, "GET a.x.test/", "GET c.test/")
	wantNotes(t, result, "middleware guard", "no binaries")
}

func TestOpenShellAllowedAddresses(t *testing.T) {
	const limited = `{host: db.test, port: 5432, protocol: tcp, allowed_ips: [10.1.0.0/16, 192.168.0.7]}`
	_, p := converted(t, shellPolicyOf(limited))
	for addr, want := range map[string]bool{"10.1.2.3": true, "192.168.0.7": true, "10.2.0.0": false, "192.168.0.6": false, "203.0.113.1": false, "2001:db8::1": false} {
		if got := p.DecideAddress("db.test", 5432, netip.MustParseAddr(addr)); got.Allow != want {
			t.Errorf("%s: %+v", addr, got)
		}
	}
	result, _ := converted(t, shellPolicyOf(limited, `{host: other.test, port: 5432}`))
	wantList(t, result.Network.AllowedDomains, "other.test:5432")
}

func TestOpenShellFiles(t *testing.T) {
	result, _ := converted(t, "version: 1\nfilesystem_policy: {read_only: [/usr, /app, '/data/[a]'], read_write: [/tmp, /sandbox, /dev/null, /dev/kvm, /srv/out]}")
	files := result.Filesystem
	wantList(t, slices.Concat(files.AllowRead, files.AllowWrite, files.AllowDevices), `/data/\[a\]`, "/srv/out", "/dev/kvm")
	if !files.ReadOnlyStart {
		t.Error("the start folder is writable without include_workdir")
	}
	wantNotes(t, result, "/app, /sandbox")
}

// modelEndpoint is an endpoint with one allow rule and one deny rule.
type modelEndpoint struct{ host, mode, scope, method, allow, deny string }

func (e modelEndpoint) String() string {
	if e.mode == "plain" {
		return fmt.Sprintf("{host: %q, port: 443}", e.host)
	}
	return fmt.Sprintf("{host: %q, port: 443, protocol: rest, enforcement: %s, path: %q, rules: [{allow: {method: %q, path: %q}}], deny_rules: [{method: '*', path: %q}]}",
		e.host, e.mode, e.scope, e.method, e.allow, e.deny)
}

func globMatches(glob, separator, text string) bool {
	pattern := strings.NewReplacer(".", `\.`, "**", ".*", "*", "[^"+separator+"]*").Replace(glob)
	return regexp.MustCompile("^" + pattern + "$").MatchString(text)
}

// modelAllows is OpenShell's decision, written from its description.
func modelAllows(endpoints []modelEndpoint, method, host, path string) bool {
	var listed, inspected, inScope, enforced, allowed, denied bool
	for _, e := range endpoints {
		if !globMatches(e.host, ".", host) {
			continue
		}
		if listed = true; e.mode == "plain" {
			continue
		}
		if inspected = true; globMatches(e.scope, "/", path) {
			inScope, enforced = true, enforced || e.mode == "enforce"
			allowed = allowed || ((e.method == "*" || e.method == method) && globMatches(e.allow, "/", path))
			denied = denied || globMatches(e.deny, "/", path)
		}
	}
	return listed && (!inspected || (inScope && (!enforced || (allowed && !denied))))
}

func TestOpenShellImportIsNeverWider(t *testing.T) {
	globs := rapid.SampledFrom([]string{"/**", "/a/**", "/a/*", "/a", "/a*", "/**/b", "/a**", "/*/b", "/none"})
	endpoint := rapid.Custom(func(t *rapid.T) modelEndpoint {
		return modelEndpoint{
			rapid.SampledFrom([]string{"a.x.test", "*.x.test", "**.x.test", "**.a.x.test", "b.a.x.test", "*-b.x.test"}).Draw(t, "host"),
			rapid.SampledFrom([]string{"enforce", "audit", "plain"}).Draw(t, "mode"),
			rapid.SampledFrom([]string{"/**", "/a/**"}).Draw(t, "scope"),
			rapid.SampledFrom([]string{"GET", "*"}).Draw(t, "method"), globs.Draw(t, "allow"), globs.Draw(t, "deny"),
		}
	})
	allowed := 0
	rapid.Check(t, func(t *rapid.T) {
		endpoints := rapid.SliceOfN(endpoint, 1, 4).Draw(t, "endpoints")
		var texts []string
		for _, e := range endpoints {
			texts = append(texts, e.String())
		}
		result, p := converted(t, shellPolicyOf(texts...))
		for _, host := range []string{"a.x.test", "b.a.x.test", "c-b.x.test", "c.c.x.test"} {
			for _, path := range []string{"/", "/a", "/a/", "/a/b", "/ab/c", "/b", "/a/c/b"} {
				for _, method := range []string{"GET", "PUT"} {
					if !p.DecideRequest(host, 443, method, path).Allow {
						continue
					}
					if allowed++; !modelAllows(endpoints, method, host, path) {
						t.Fatalf("%s %s%s is allowed by %s", method, host, path, result.JSON())
					}
				}
			}
		}
	})
	if allowed == 0 {
		t.Error("no request was ever allowed")
	}
}
