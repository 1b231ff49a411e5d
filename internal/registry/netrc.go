package registry

import (
	"cmp"
	"strings"
)

type netrcLogin struct{ user, password string }

// useNetrc gives a registry the login that ~/.netrc has for its host. The
// "default" entry is for any host, so it is pinned to none.
func (s *Settings) useNetrc(r *Registry) {
	if s.netrc == nil {
		text, _ := s.read(r.Tool, s.path(s.home(".netrc"), "NETRC"))
		s.netrc = parseNetrc(string(text))
	}
	login := cmp.Or(s.netrc[r.address.Host], s.netrc[r.address.Hostname()])
	// Without a password in the address, what looked like a token may be a user's name.
	if login.password != "" && (r.Token == "" || r.user == "" && r.Token == login.user) {
		r.user, r.Token = login.user, login.password
	}
}

func parseNetrc(text string) map[string]netrcLogin {
	var words []string
	inMacro := false
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if inMacro = line != "" && (inMacro || strings.HasPrefix(line, "macdef")); !inMacro && !strings.HasPrefix(line, "#") {
			words = append(words, strings.Fields(line)...)
		}
	}
	logins, machine := map[string]netrcLogin{}, ""
	for i := 0; i+1 < len(words) && words[i] != "default"; i += 2 {
		login, value := logins[machine], strings.Trim(words[i+1], `"`)
		switch words[i] {
		case "machine":
			machine = value
			continue
		case "login":
			login.user = cmp.Or(login.user, value)
		case "password":
			login.password = cmp.Or(login.password, value)
		}
		logins[machine] = login
	}
	return logins
}
