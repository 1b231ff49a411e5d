package policy

import (
	"net/url"
	"path"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func ruled(t testing.TB, rule string) *Policy {
	return network(t, `"allowedDomains": ["a.test"], "rules": [{"host": "a.test", `+rule+`}]`)
}

func wantRequests(t *testing.T, p *Policy, want bool, requests ...string) {
	t.Helper()
	for _, request := range requests {
		method, target := splitPattern(request)
		if got := p.DecideRequest("a.test", 443, method, target); got.Allow != want {
			t.Errorf("%q: %+v", request, got)
		}
	}
}

func TestADenyRuleHasNoWayRound(t *testing.T) {
	p := ruled(t, `"deny": ["* /admin/**", "DELETE /repos/*", "GET /secret"]`)
	wantRequests(t, p, true, "GET /", "GET /administrator", "GET /x/admin", "GET /repos/a", "GET /x?y=/admin", "GET /a%20b", "GET /100%25")
	wantRequests(t, p, false,
		"GET /admin", "GET /admin/", "GET /ADMIN/x", "GET //admin", "GET /./admin", "GET /x/../admin", "GET /../admin", "GET /%61dmin",
		"GET /%2561dmin", "GET /x/%2e%2e/admin", "GET /x%2f..%2fadmin", "GET /x/%252e%252e/admin", `GET /x\..\admin`, "GET /x%5c..%5cadmin",
		"GET /admin;v=1/x", "GET /x/..;/admin", "GET /admin%3fx", "GET /admin#x", "GET /admin%00", "GET /ad%09min", "GET /admin.", "GET /admin%20",
		"GET /x//../admin", "GET /admin/../x", "GET /x%2fy/%2e%2e/admin", "GET /%u0061dmin", "GET /%c0%aeadmin", "GET http://a.test/admin",
		"delete /repos/a", "DELETE /repos/a/", "POST /repos/a?_method=delete", "HEAD /secret", "GET /secret?x", "CONNECT a.test:443", "OPTIONS *",
		"GET /"+strings.Repeat("a", maxRequestPath))
}

func TestAnAllowListNeedsEveryReading(t *testing.T) {
	p := ruled(t, `"allow": ["get /repos/**", "POST /upload/*", "GET /@s%2fpkg", "GET /a b"]`)
	wantRequests(t, p, true, "GET /repos", "GET /repos/a/b?x=../..", "GET /repos//a", "GET /repos/a/../b", "GET /%72epos/a%2Fb",
		"POST /upload/x", "GET /@s%2Fpkg", "GET /a%20b")
	wantRequests(t, p, false, "PUT /repos/a", "GET /REPOS/a", "GET /reposx", "GET /repos/../x", "GET /repos/%2e%2e/x", "GET /repos/..%2fx",
		"GET /repos/..;/x", "GET /x/../repos/a", "POST /upload/", "POST /upload/a/b", "POST /upload/a%2fb", "GET /repos/a?_method=PUT")
	wantRequests(t, ruled(t, `"allow": []`), false, "GET /")
	if got := p.DecideRequest("a.test", 443, "PUT", "/x"); !strings.Contains(got.Reason(), "user.json:1") || !strings.Contains(got.Remedy, `"PUT /x"`) {
		t.Errorf("the refusal does not name its rule and remedy: %+v", got)
	}
	if !p.HasRules("A.test.", 22) || p.HasRules("b.test", 443) {
		t.Error("HasRules does not follow the rule's host")
	}
}

func TestFetchOnly(t *testing.T) {
	fetch := []string{"GET /o/r.git/info/refs?service=git-upload-pack", "POST /o/r.git/git-upload-pack", "POST /o/r.git/info/lfs/objects/batch"}
	push := []string{
		"GET /o/r.git/info/refs?service=git-receive-pack", "GET /o/r/info/refs?service=git-upload-pack&%73ervice=git%2Dreceive-pack",
		"POST /o/r.git/git-receive-pack", "POST /o/r.git/GIT-receive-pack/", "POST /o/r.git/git-receive-pack/../git-upload-pack", "PUT /o/r.git/refs/heads/main",
	}
	alone, withList := ruled(t, `"git": "fetch-only"`), ruled(t, `"git": "fetch-only", "allow": ["POST /**"]`)
	for _, p := range []*Policy{alone, withList} {
		wantRequests(t, p, true, fetch...)
		wantRequests(t, p, false, push...)
	}
	wantRequests(t, alone, true, "GET /o/r/archive/main.zip")
	wantRequests(t, alone, false, "POST /api/contents/x")
	wantRequests(t, withList, true, "POST /login")
}

func TestEncodedSlash(t *testing.T) {
	p := ruled(t, `"allowEncodedSlash": false`)
	wantRequests(t, p, true, "PUT /a/b?c=%2F")
	wantRequests(t, p, false, "GET /a%2fb", "GET /a%252Fb")
}

func TestMatchPathAgreesWithARegularExpression(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern := rapid.StringMatching(`(/(a|b|\*|a\*|\*b|\*\*)){1,4}`).Draw(t, "pattern")
		target := rapid.StringMatching(`(/(a|b|ab|aab|)){1,5}`).Draw(t, "path")
		model := strings.NewReplacer("/**", "(/[^/]*)*", "/*b", "/[^/]*b", "/*", "/[^/]+", "*", "[^/]*").Replace(pattern)
		if want := regexp.MustCompile("^" + model + "$").MatchString(target); matchPath(pattern, target) != want {
			t.Fatalf("matchPath = %v", !want)
		}
	})
}

// served is where an ordinary server would take target to lead.
func served(target string) (string, bool) {
	u, err := url.ParseRequestURI(target)
	if err != nil {
		return "", false
	}
	return path.Clean(u.Path) + "/", true
}

func checkAgainstServer(t interface{ Fatalf(string, ...any) }, p *Policy, target string) {
	reached, ok := served(target)
	if ok && p.DecideRequest("a.test", 443, "GET", target).Allow && (!strings.HasPrefix(reached, "/a/") || strings.HasPrefix(reached, "/a/b/")) {
		t.Fatalf("%q is allowed, and reaches %s", target, reached)
	}
}

func TestNoAllowedRequestReachesADeniedPath(t *testing.T) {
	p := ruled(t, `"allow": ["GET /a/**"], "deny": ["GET /a/b/**"]`)
	rapid.Check(t, func(t *rapid.T) {
		checkAgainstServer(t, p, rapid.StringMatching(`/a((/|//|%2f)(a|b|%62|\.|\.\.|%2e%2E|\.%2e)){0,5}`).Draw(t, "target"))
	})
}

func FuzzDecideRequest(f *testing.F) {
	for _, seed := range []string{"/a/c", "/a/c/%2e%2e/b", "/a/%25%32%66..;x\\y?z#", "http://a.test?x", "%"} {
		f.Add(seed)
	}
	p := ruled(f, `"allow": ["GET /a/**"], "deny": ["GET /a/b/**"]`)
	f.Fuzz(func(t *testing.T, target string) { checkAgainstServer(t, p, target) })
}

func TestAnEntryThatWouldMatchNothingIsRefused(t *testing.T) {
	for _, text := range []string{"DELTE /a", "PSOT /a", "PUTT /a", "ANY /a", "all /a", "GET /users/:id/keys"} {
		if _, err := CleanRequestPattern(text); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
	for _, text := range []string{"DELETE /a", "OPTIONS /a", "PURGE /a", "PROPFIND /a", "POST /v1/*:generate", "GET /:/x", "GET /%3Aid"} {
		if _, err := CleanRequestPattern(text); err != nil {
			t.Error(err)
		}
	}
}
