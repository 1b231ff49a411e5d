package policy

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestCleanHost(t *testing.T) {
	for in, want := range map[string]string{
		"API.Example.COM.": "api.example.com", "_srv.a_b.test": "_srv.a_b.test", "bücher.test": "xn--bcher-kva.test",
		"ａ。test": "a.test", "::ffff:10.0.0.1": "10.0.0.1", "[2001:DB8::1]": "2001:db8::1", "1.2.3.4.": "1.2.3.4", "1password.test": "1password.test",
	} {
		if got, err := CleanHost(in); got != want || err != nil {
			t.Errorf("CleanHost(%q) = %q, %v; want %q", in, got, err, want)
		}
	}
	for _, in := range []string{
		"", ".", "a..test", "a.test..", "evil.test\x00.ok.test", "a\n.test", "a b.test", "a.test/x", "u@a.test", "*.test", "\xff.test",
		"127.1", "2130706433", "0x7f000001", "0177.0.0.1", "1.2.3.256", "a.0x", "１２７.0.0.1", "fe80::1%eth0", "a.test:80",
		strings.Repeat("a", 64) + ".test", strings.Repeat("a.", 130) + "test",
	} {
		if got, err := CleanHost(in); err == nil {
			t.Errorf("CleanHost(%q) = %q, want an error", in, got)
		}
	}
}

func TestDecideHost(t *testing.T) {
	p := network(t, `"allowedDomains": ["A.test.", "*.b.test", "db.test:5432", "localhost:8080", "10.0.0.0/8", "[2001:db8::1]:443", "p.test:22"],
		"deniedDomains": ["no.b.test", "10.9.0.0/16", "*:22"]`)
	tests := []struct {
		name, host string
		port       int
		want       bool
	}{
		{"case and a final dot are ignored", "a.TEST.", 443, true},
		{"a full name does not cover its subdomains", "x.a.test", 443, false},
		{"a wildcard covers any depth", "x.y.b.test", 443, true},
		{"a wildcard does not cover its own name", "b.test", 443, false},
		{"a suffix must start at a label", "xb.test", 443, false},
		{"a listed port passes", "db.test", 5432, true},
		{"another port does not", "db.test", 5433, false},
		{"a name with one port may be looked up", "db.test", 0, true},
		{"a name whose only port is denied may not", "p.test", 0, false},
		{"denied wins", "no.b.test", 443, false},
		{"a port can be denied for every host", "a.test", 22, false},
		{"localhost is also its addresses", "::1", 8080, true},
		{"loopback has only its listed port", "127.0.0.1", 8081, false},
		{"a range covers its addresses", "10.1.2.3", 80, true},
		{"a mapped address is judged as IPv4", "::ffff:10.9.0.1", 80, false},
		{"an IPv6 address takes a port", "2001:db8::1", 443, true},
		{"a control byte is refused", "x\x00.b.test", 443, false},
	}
	for _, tt := range tests {
		if got := p.DecideHost(tt.host, tt.port); got.Allow != tt.want || got.Rule == "" {
			t.Errorf("%s: DecideHost(%q, %d) = %+v", tt.name, tt.host, tt.port, got)
		}
	}
	if ports, every := p.LoopbackPorts(); !slices.Equal(ports, []int{8080}) || every {
		t.Errorf("LoopbackPorts() = %v, %v", ports, every)
	}
}

func TestRemedyAllowsTheHost(t *testing.T) {
	p := network(t, `"allowedDomains": ["db.test:5432"]`)
	for _, host := range []string{"new.test", "db.test", "127.0.0.1", "10.0.0.1", "fd00::1"} {
		_, word, _ := strings.Cut(p.DecideHost(host, 81).Remedy, "--allow-host ")
		rule, err := ParseHost(strings.Trim(word, "'`"), Origin{Layer: LayerGrant})
		if err != nil || !p.With(Grants{Hosts: []HostRule{rule}}).DecideHost(host, 81).Allow {
			t.Errorf("the remedy %q does not allow %s: %v", word, host, err)
		}
		if p.DecideHost(host, 81).Allow {
			t.Errorf("the grant for %s changed the first policy", host)
		}
	}
}

func TestDecideAddress(t *testing.T) {
	const listed = `"allowedDomains": ["full.test", "*.wild.test"%s], "unlisted": "allow", "deniedDomains": ["198.51.100.0/24"]`
	tests := []struct {
		name, more, host, addr string
		want                   bool
	}{
		{"documentation ranges are public", "", "a.wild.test", "203.0.113.1", true},
		{"an unlisted host may be public", "", "other.test", "2001:db8::1", true},
		{"a full name may be private", "", "full.test", "10.0.0.1", true},
		{"a wildcard may not", "", "a.wild.test", "10.0.0.1", false},
		{"unless the range is listed", `, "10.0.0.0/8"`, "a.wild.test", "10.0.0.1", true},
		{"an unlisted host may not", "", "other.test", "100.64.0.1", false},
		{"nor may a bare private address", "", "192.168.0.1", "192.168.0.1", false},
		{"a full name may not be loopback", "", "full.test", "127.0.0.1", false},
		{"unless localhost is listed", `, "localhost:443"`, "full.test", "127.0.0.1", true},
		{"at that port", `, "localhost:80"`, "full.test", "127.0.0.1", false},
		{"a full name may not be metadata", "", "full.test", "169.254.169.254", false},
		{"nor metadata in a private range", "", "full.test", "fd00:ec2::254", false},
		{"a range does not name metadata", `, "169.254.0.0/16"`, "full.test", "169.254.169.254", false},
		{"its own address does", `, "169.254.169.254"`, "full.test", "169.254.169.254", true},
		{"the widest range does not name loopback", `, "0.0.0.0/0"`, "full.test", "127.0.0.1", false},
		{"the unspecified address is never dialled", `, "0.0.0.0"`, "full.test", "0.0.0.0", false},
		{"a mapped address is seen through", "", "full.test", "::ffff:127.0.0.1", false},
		{"so is NAT64", "", "full.test", "64:ff9b::a9fe:a9fe", false},
		{"so is 6to4", "", "a.wild.test", "2002:a00:1::", false},
		{"NAT64 to a public address passes", "", "a.wild.test", "64:ff9b::cb00:7101", true},
		{"a denied range wins", "", "full.test", "198.51.100.7", false},
		{"also behind NAT64", "", "full.test", "64:ff9b::c633:6407", false},
	}
	for _, tt := range tests {
		p := network(t, fmt.Sprintf(listed, tt.more))
		if got := p.DecideAddress(tt.host, 443, netip.MustParseAddr(tt.addr)); got.Allow != tt.want {
			t.Errorf("%s: DecideAddress(%q, %s) = %+v", tt.name, tt.host, tt.addr, got)
		}
	}
}

func TestAskIsOnlyForPublicUnlistedHosts(t *testing.T) {
	p := network(t, `"unlisted": "ask", "deniedDomains": ["no.test"]`)
	for host, want := range map[string]bool{"new.test": true, "no.test": false, "localhost": false, "10.0.0.1": false} {
		if got := p.DecideHost(host, 443); got.Ask != want || got.Allow {
			t.Errorf("DecideHost(%q) = %+v", host, got)
		}
	}
}

// The lists are made long enough to be indexed; the model reads the text of each entry.
func TestHostsAgreeWithANaiveModel(t *testing.T) {
	name := rapid.StringMatching(`([ab]\.){0,3}[ab]?t`)
	entry := rapid.StringMatching(`((\*\.)?([ab]\.){0,2}[ab]?t|203\.0\.113\.[0-3]|203\.0\.113\.[02]/31)(:[12])?`)
	var padding []HostRule
	for i := range shortList {
		rule, _ := ParseHost(fmt.Sprintf("pad%d.test", i), Origin{})
		padding = append(padding, rule)
	}
	rapid.Check(t, func(t *rapid.T) {
		host := rapid.OneOf(name, rapid.StringMatching(`203\.0\.113\.[0-4]`)).Draw(t, "host")
		port := rapid.IntRange(1, 3).Draw(t, "port")
		draw := func(label string, most int) (rules []HostRule, matches bool) {
			rules = slices.Clone(padding)
			for _, text := range rapid.SliceOfN(entry, 0, most).Draw(t, label) {
				rule, err := ParseHost(text, Origin{Layer: LayerUser})
				if err != nil {
					t.Fatal(err)
				}
				rules = append(rules, rule)
				pattern, only, _ := strings.Cut(text, ":")
				prefix, _ := netip.ParsePrefix(pattern)
				addr, _ := netip.ParseAddr(host)
				covered := pattern == host || prefix.Contains(addr) || (pattern[0] == '*' && strings.HasSuffix(host, pattern[1:]))
				matches = matches || (covered && (only == "" || only == fmt.Sprint(port)))
			}
			return rules, matches
		}
		allowed, isAllowed := draw("allowed", 20)
		denied, isDenied := draw("denied", 4)
		got := new(Policy).WithHosts(LayerUser, allowed, denied).DecideHost(host, port)
		if got.Allow != (isAllowed && !isDenied) {
			t.Fatalf("got %+v; the model has allowed %v, denied %v", got, isAllowed, isDenied)
		}
	})
}

func manyHosts(t testing.TB) *Policy {
	var hosts []string
	for i := range 10_000 {
		hosts = append(hosts, fmt.Sprintf(`"*.h%d.test"`, i))
	}
	return network(t, `"allowedDomains": [`+strings.Join(hosts, ",")+`]`)
}

func TestALongListIsNotScanned(t *testing.T) {
	p := manyHosts(t)
	if got := p.allowed.candidates("a.h9999.test"); len(got) != 1 || !p.DecideHost("a.h9999.test", 443).Allow {
		t.Errorf("candidates = %v", got)
	}
}

func BenchmarkDecideHost(b *testing.B) {
	p := manyHosts(b)
	for b.Loop() {
		p.DecideHost("a.h9999.test", 443)
	}
}

func FuzzParseHost(f *testing.F) {
	for _, seed := range []string{"*.A.test.:443", "[::1]:80", "10.0.0.0/8:22", "https://u:p@a.test/x?y", "bücher.test", "::ffff:0:0/96", ":"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		rule, err := ParseDeniedHost(text, Origin{})
		if err != nil {
			return
		}
		if again, err := ParseDeniedHost(rule.Text, Origin{}); err != nil || again != rule {
			t.Errorf("%q gives %+v, whose text gives %+v, %v", text, rule, again, err)
		}
	})
}
