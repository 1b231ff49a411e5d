package hosting

import (
	"net/url"
	"slices"
	"strings"
)

// Site returns the one name for all the hosts of a git server: its web, API and SSH
// hosts, and the aliases that are connected. It may be called on nil.
func (r *Record) Site(host string) string {
	host = strings.ToLower(host)
	if c := r.connectionTo(host, 0); c != nil {
		host = c.name()
	}
	if label, rest, _ := strings.Cut(host, "."); slices.Contains([]string{"api", "ssh", "altssh", "uploads", "www"}, label) && rest != "" {
		return rest
	}
	return host
}

// MayBeSSH is false only for a web server's port that is not known to serve SSH.
func (r *Record) MayBeSSH(host string, port int) bool {
	return port != 443 && port != 80 || strings.HasPrefix(strings.TrimPrefix(host, "alt"), "ssh.") || r.connectionTo(host, port) != nil
}

// connectionTo returns the connection with an SSH host. Port 0 is any.
func (r *Record) connectionTo(host string, port int) *Connection {
	for i := 0; r != nil && i < len(r.Connections); i++ {
		for _, ssh := range r.Connections[i].SSH {
			if (strings.EqualFold(ssh.Alias, host) || strings.EqualFold(ssh.Name, host)) && (port == 0 || port == ssh.Port) {
				return &r.Connections[i]
			}
		}
	}
	return nil
}

// Locate returns the site and the repository that an address names. The site is ""
// for one on this machine.
func (r *Record) Locate(unsafeAddress string) (site, repository string) {
	u, ok := parseAddress(unsafeAddress)
	if !ok || !slices.Contains([]string{"https", "http", "ssh", "git+ssh", "git"}, u.Scheme) || !isWord(u.Hostname()) {
		return "", ""
	}
	return r.Site(u.Hostname()), strings.TrimSuffix(strings.Trim(strings.ToLower(u.Path), "/"), ".git")
}

// Lent returns the repositories on a site that a connection lends its login for,
// or reports that it lends it for all.
func (r *Record) Lent(site string) (repositories []string, all bool) {
	for i := 0; r != nil && i < len(r.Connections); i++ {
		if c := &r.Connections[i]; r.Site(c.name()) == site {
			repositories, all = append(repositories, c.Repositories...), all || c.All
		}
	}
	return repositories, all
}

// parseAddress reads git's URLs and its scp-like form.
func parseAddress(unsafeAddress string) (*url.URL, bool) {
	if !strings.Contains(unsafeAddress, "://") {
		authority, path, ok := strings.Cut(unsafeAddress, ":")
		if !ok || strings.Contains(authority, "/") {
			return nil, false
		}
		unsafeAddress = "ssh://" + authority + "/" + path
	}
	u, err := url.Parse(unsafeAddress)
	return u, err == nil
}
