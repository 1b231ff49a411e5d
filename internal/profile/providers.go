package profile

import (
	"encoding/json"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"paddock/internal/keyfile"
	"paddock/internal/userenv"
)

// Provider is one variable that holds a model provider's key, and where that
// key belongs.
type Provider struct {
	Name   string   `json:"name"`
	KeyVar string   `json:"keyVar"`
	Hosts  []string `json:"hosts"`
	// BaseURLVars are the variables that point a client at another server.
	BaseURLVars []string `json:"baseURLVars"`
	// Agent, if set, is the only agent whose key this is.
	Agent string `json:"agent"`
}

// Providers lists all providers' keys. The caller must not change them.
func Providers() []Provider { return providers() }

var providers = sync.OnceValue(func() (list []Provider) {
	must(json.Unmarshal(read("data/providers.json"), &list))
	return list
})

// Providers lists the keys that this agent may use: all but other agents' own.
func (p *Profile) Providers() []Provider {
	return slices.DeleteFunc(slices.Clone(providers()), func(provider Provider) bool {
		return provider.Agent != "" && provider.Agent != p.Name
	})
}

// UserHosts lists, as "host:port", the model servers that the user pointed the
// agent at, by a variable or in its settings. A sandbox can change neither.
// With no agent there are none.
func UserHosts(env userenv.Env, p *Profile) []string {
	if p == nil {
		return nil
	}
	var urls []string
	for _, provider := range p.Providers() {
		urls = append(urls, provider.urlsIn(env)...)
	}
	for _, server := range p.servers(env) {
		urls = append(urls, server.url)
	}
	return hostsOf(urls)
}

// KeyHosts lists where the agent may send a provider's key: the provider's own
// hosts, and those of UserHosts that the user set for that provider.
func KeyHosts(env userenv.Env, p *Profile, provider Provider) []string {
	urls := provider.urlsIn(env)
	for _, server := range p.servers(env) {
		if server.provider == provider.Name || server.keyVar == provider.KeyVar {
			urls = append(urls, server.url)
		}
	}
	return append(slices.Clone(provider.Hosts), hostsOf(urls)...)
}

func (provider Provider) urlsIn(env userenv.Env) (urls []string) {
	for _, name := range provider.BaseURLVars {
		urls = append(urls, env.Get(name))
	}
	return urls
}

// server is a base URL in an agent's settings.
type server struct{ url, provider, keyVar string }

func (p *Profile) servers(env userenv.Env) (servers []server) {
	trees := map[string]keyfile.Tree{}
	for _, setting := range p.Details().BaseURLs {
		tree, seen := trees[setting.File]
		if !seen {
			// A file that cannot be read allows nothing; the agent's start names it.
			tree, _ = keyfile.Load(p.Path(env, setting.File))
			trees[setting.File] = tree
		}
		for _, key := range tree.Find(setting.Key) {
			found := server{url: tree.Text(key...), provider: setting.Provider}
			if found.provider == "" {
				found.provider = key[1]
			}
			if setting.KeyVarAt != "" {
				found.keyVar = tree.Text(append(slices.Clone(key[:len(key)-1]), setting.KeyVarAt)...)
			}
			servers = append(servers, found)
		}
	}
	return servers
}

func hostsOf(urls []string) (hosts []string) {
	for _, address := range urls {
		if host, ok := HostOf(address); ok {
			hosts = append(hosts, host)
		}
	}
	return sortedSet(hosts)
}

// HostOf returns the "host:port" of an HTTP or HTTPS address, as a policy lists
// it. A pattern or a template is no host.
func HostOf(address string) (string, bool) {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" {
		return "", false
	}
	host, port := strings.TrimSuffix(strings.ToLower(u.Hostname()), "."), u.Port()
	if port == "" {
		port = map[string]string{"http": "80", "https": "443"}[u.Scheme]
	}
	if number, err := netip.ParseAddrPort("0.0.0.0:" + port); err != nil || number.Port() == 0 {
		return "", false
	}
	if ip, err := netip.ParseAddr(host); err == nil {
		return net.JoinHostPort(host, port), ip.Zone() == "" && !ip.IsUnspecified()
	}
	plain := strings.Trim(host, "abcdefghijklmnopqrstuvwxyz0123456789.-_") == ""
	return host + ":" + port, plain && !slices.Contains(strings.Split(host, "."), "")
}

// SplitHost takes apart what HostOf returns.
func SplitHost(hostPort string) (host string, port int) {
	host, digits, _ := net.SplitHostPort(hostPort)
	port, _ = strconv.Atoi(digits)
	return host, port
}
