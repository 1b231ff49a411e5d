package policy

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func untrusted(t testing.TB, text string) *Document {
	doc := document(t, LayerProject, text)
	doc.Untrusted = true
	return doc
}

func wantMerged(t *testing.T, documents []*Document, wantSkipped int, want ...string) {
	t.Helper()
	p, skipped := Merge(documents...)
	var got []string
	for _, entry := range p.Entries() {
		got = append(got, entry.Key+" "+entry.Value)
	}
	if diff := cmp.Diff(want, got); diff != "" || len(skipped) != wantSkipped {
		t.Errorf("skipped %d, want %d: %v\n%s", len(skipped), wantSkipped, skipped, diff)
	}
}

func TestListsAddUpAndALaterLayerWins(t *testing.T) {
	wantMerged(t, []*Document{
		document(t, LayerFlag, `{"network": {"allowedDomains": ["b.test"], "publishPorts": [80]}, "env": {"pass": ["A"]}, "limits": {"pids": 9}}`),
		document(t, LayerUser, `{"network": {"allowedDomains": ["a.test"], "publishPorts": [80]}, "env": {"set": {"A": "1"}}, "limits": {"pids": 5}}`),
	}, 0, "network.allowedDomains a.test", "network.allowedDomains b.test", "network.publishPorts 80", "env.pass A", "limits.pids 9")
}

func TestDefaultsFalseDropsOnlyBuiltInHosts(t *testing.T) {
	wantMerged(t, []*Document{
		document(t, LayerBuiltin, `{"network": {"allowedDomains": ["built.test"]}}`),
		document(t, LayerProfile, `{"network": {"allowedDomains": ["model.test"]}}`),
		document(t, LayerUser, `{"network": {"defaults": false, "allowedDomains": ["a.test"]}, "secrets": {"K": {"from": "env:K", "hosts": ["k.test"]}}}`),
	}, 0, "network.defaults false", "network.allowedDomains a.test", "network.allowedDomains k.test", "secrets K from env:K to k.test")
}

func TestANewSourceDoesNotGoToTheOldHosts(t *testing.T) {
	first := document(t, LayerUser, `{"secrets": {"K": {"from": "env:K", "hosts": ["a.test"], "for": "1h"}}}`)
	wantMerged(t, []*Document{first, document(t, LayerFile, `{"secrets": {"K": {"from": "env:L", "hosts": ["b.test"]}}}`)},
		0, "network.allowedDomains b.test", "secrets K from env:L to b.test")
	wantMerged(t, []*Document{first, document(t, LayerFlag, `{"secrets": {"K": {}}}`)},
		0, "network.allowedDomains a.test", "secrets K from env:K to a.test for 1h")
}

func TestNothingLiftsTheSystemLayer(t *testing.T) {
	system := document(t, LayerSystem, `{
		"filesystem": {"denyRead": ["/srv"], "allowGitConfig": false, "readOnlyStart": true},
		"network": {"defaults": false, "unlisted": "ask"},
		"process": {"allowNested": false, "allowExec": ["sh"]}, "limits": {"memory": "1G", "time": "1h"}}`)
	wantMerged(t, []*Document{system, document(t, LayerFlag, `{
		"filesystem": {"allowRead": ["/srv/a", "/srv/*/b", "/opt"], "allowWrite": ["/srv/c"], "allowGitConfig": true, "readOnlyStart": false},
		"network": {"defaults": true, "unlisted": "allow"},
		"process": {"allowNested": true, "allowExec": ["sh", "cc"]}, "limits": {"memory": "2G", "time": "1m"}}`)},
		10, "filesystem.allowRead /opt", "filesystem.denyRead /srv", "filesystem.allowGitConfig false", "filesystem.readOnlyStart true",
		"network.defaults false", "network.unlisted ask", "process.allowExec sh", "process.allowNested false", "limits.memory 1G", "limits.time 1m")

	p, _ := Merge(system)
	granted := p.With(Grants{Read: []PathRule{LiteralPath("/srv/a", Origin{Layer: LayerGrant}), LiteralPath("/opt", Origin{Layer: LayerGrant})}})
	if got := granted.Filesystem.AllowRead; len(got) != 1 || got[0].Path != "/opt" {
		t.Errorf("granted %v", got)
	}
}

func TestAnUntrustedFileOnlyNarrows(t *testing.T) {
	wantMerged(t, []*Document{
		document(t, LayerUser, `{"network": {"defaults": false}, "process": {"allowExec": ["sh"]}, "limits": {"cpus": 1}}`),
		untrusted(t, `{
			"filesystem": {"allowRead": ["/a"], "allowWrite": ["/b"], "allowDevices": ["/dev/kvm"], "allowGitConfig": true, "denyRead": ["x"]},
			"network": {"defaults": true, "unlisted": "ask", "allowedDomains": ["a.test"], "deniedDomains": ["b.test"], "allowUnixSockets": ["/s"], "publishPorts": [80]},
			"env": {"pass": ["A"], "set": {"B": "1"}}, "secrets": {"K": {"from": "command:true", "hosts": ["k.test"]}},
			"process": {"allowNested": true, "allowExec": ["cc"], "denyExec": ["rm"]}, "limits": {"cpus": 2, "pids": 9}}`),
	}, 15, "filesystem.denyRead x", "network.defaults false", "network.deniedDomains b.test", "process.denyExec rm", "process.allowExec sh", "limits.cpus 1", "limits.pids 9")
	wantMerged(t, []*Document{untrusted(t, `{"process": {"allowExec": ["cc"]}}`)}, 0, "process.allowExec cc")
}

func TestAllowListsAddUpOnlyBelowACeiling(t *testing.T) {
	rule := func(entry string) string {
		return `{"network": {"rules": [{"host": "a.test", "allow": ["GET /both", "` + entry + `"]}]}}`
	}
	host := document(t, LayerUser, `{"network": {"allowedDomains": ["a.test"]}}`)
	p, _ := Merge(host, document(t, LayerUser, rule("GET /a")), document(t, LayerProject, rule("GET /b")))
	wantRequests(t, p, true, "GET /a", "GET /b")
	for _, pair := range [][2]*Document{
		{document(t, LayerUser, rule("GET /a")), untrusted(t, rule("GET /b"))},
		{document(t, LayerSystem, rule("GET /a")), document(t, LayerFlag, rule("GET /b"))},
	} {
		p, skipped := Merge(host, pair[0], pair[1])
		wantRequests(t, p, true, "GET /both")
		wantRequests(t, p, false, "GET /b")
		if len(skipped) != 1 || skipped[0].Value != "a.test allow GET /b" {
			t.Errorf("skipped %v", skipped)
		}
	}
}

func TestAnUntrustedFileNeverAllowsMoreRequests(t *testing.T) {
	host := rapid.SampledFrom([]string{"a.test", "*.test", "b.test"})
	limit := rapid.SampledFrom([]string{`"allow": ["GET /**"]`, `"allow": ["* /x"]`, `"allow": []`, `"deny": ["PUT /**"]`, `"git": "fetch-only"`})
	rapid.Check(t, func(r *rapid.T) {
		draw := func() string {
			return fmt.Sprintf(`{"network": {"allowedDomains": [%q], "unlisted": %q, "rules": [{"host": %q, %s}]}}`, host.Draw(r, "allowed"),
				rapid.SampledFrom([]string{"deny", "allow"}).Draw(r, "unlisted"), host.Draw(r, "ruled"), limit.Draw(r, "limit"))
		}
		trusted := []*Document{document(t, LayerUser, draw()), document(t, LayerFile, draw())}
		without, _ := Merge(trusted...)
		with, _ := Merge(append(slices.Clone(trusted), untrusted(t, draw()))...)
		for _, host := range []string{"a.test", "b.test", "c.example"} {
			for _, request := range []string{"GET /y", "PUT /x", "POST /r/git-upload-pack"} {
				method, target := splitPattern(request)
				if with.DecideRequest(host, 443, method, target).Allow && !without.DecideRequest(host, 443, method, target).Allow {
					r.Fatalf("it allows %s on %s", request, host)
				}
			}
		}
	})
}
