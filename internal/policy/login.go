package policy

import (
	"fmt"
	"slices"
	"strings"

	"paddock/internal/fault"
)

// loginServices are the services that an entry of "logins" can name.
const loginServices = "npm pip uv cargo maven go bedrock vertex"

// Login is an entry of "logins": SERVICE, then "+all" to lift the limit to
// reading, then "@HOST:PORT" to limit it to one of the service's hosts.
type Login struct {
	Service string
	All     bool
	Host    string
}

func (l Login) String() string {
	text := l.Service
	if l.All {
		text += "+all"
	}
	if l.Host != "" {
		text += "@" + l.Host
	}
	return text
}

func (d *decoder) login(n Node) error {
	var login Login
	service, host, pinned := strings.Cut(n.Text, "@")
	login.Service, login.All = strings.CutSuffix(service, "+all")
	login.Host = strings.ToLower(host)
	cloud := login.Service == "bedrock" || login.Service == "vertex"
	switch {
	case !slices.Contains(strings.Fields(loginServices), login.Service):
		return fault.New(fmt.Sprintf("there is no service %q", login.Service), "use one of: "+loginServices)
	case cloud && (pinned || login.All):
		return fault.New(login.Service+" takes neither a host nor +all", fmt.Sprintf("write %q", login.Service))
	case pinned && (!strings.Contains(host, ":") || strings.ContainsAny(host, "*/")):
		return fault.New(fmt.Sprintf("%q is not a host and a port", host), `write it as in "npm@npm.example.com:443"`)
	}
	d.Rules.Logins = append(d.Rules.Logins, at(d, n, login))
	return nil
}

// Login returns the widest entry that lends a service's login to "host:port".
func (p *Policy) Login(service, host string) (found Setting[Login]) {
	for _, login := range p.Logins {
		if l := login.Value; l.Service == service && (l.Host == "" || l.Host == host) && !found.Value.All {
			found = login
		}
	}
	return found
}
