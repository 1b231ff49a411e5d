package registry

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
)

// npmSwitches are the other keys of an .npmrc that are carried in.
const npmSwitches = " ignore-scripts save-exact save-prefix legacy-peer-deps engine-strict fund audit always-auth before min-release-age "

func (s *Settings) readNPM() {
	file := s.path(s.home(".npmrc"), "NPM_CONFIG_USERCONFIG", "npm_config_userconfig")
	text, ok := s.read("npm", file)
	if bytes.IndexByte(text, 0) >= 0 {
		s.Problems, text, ok = append(s.Problems, Problem{"npm", file, errors.New("it is not text")}), nil, false
	}
	keys := npmKeys(text)
	if !ok {
		keys["registry"] = "https://" + Nowhere + "/"
	}
	var lines []string
	var chosen []*Registry
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		value := s.expand(keys[key], "${")
		switch {
		case key == "registry" || strings.HasPrefix(key, "@") && strings.HasSuffix(key, ":registry"):
			// One that cannot be understood must not leave its scope to the public registry.
			address := "https://" + Nowhere + "/"
			if r := s.addNPM(value, file, ok); r != nil {
				chosen, address = append(chosen, r), r.address.String()
			}
			lines = append(lines, key+"="+address)
		case strings.Contains(npmSwitches, " "+key+" "):
			lines = append(lines, key+"="+keys[key])
		}
	}
	for _, variable := range []string{"npm_config_registry", "NPM_CONFIG_REGISTRY"} {
		if r := s.add("npm", s.env.Get(variable), variable); r != nil {
			chosen = append(chosen, r)
			s.onWrite(func(in *Inside) { in.Env[variable] = r.address.String() })
		}
	}
	logins := slices.Concat(chosen, s.npmLogins(keys, file, chosen))
	if len(lines) == 0 && !slices.ContainsFunc(logins, (*Registry).Lendable) {
		return
	}
	s.onWrite(func(in *Inside) {
		all := slices.Clone(lines)
		for _, r := range logins {
			all = append(all, r.npmLogin()...)
		}
		// As a file, not variables, so that a project's own .npmrc still wins.
		in.Files[in.dir+"/npmrc"] = []byte(strings.Join(all, "\n") + "\n")
		in.Env["NPM_CONFIG_USERCONFIG"] = in.dir + "/npmrc"
	})
}

func (s *Settings) addNPM(address, file string, readable bool) *Registry {
	if !readable {
		return nil
	}
	return s.add("npm", address, file)
}

func npmKeys(text []byte) map[string]string {
	keys := map[string]string{}
	for line := range strings.Lines(strings.TrimPrefix(string(text), "\ufeff")) {
		key, value, ok := strings.Cut(line, "=")
		if key, value = strings.Trim(key, " \t\"'"), strings.TrimSpace(value); !ok || key == "" || key[0] == ';' || key[0] == '#' {
			continue
		}
		if len(value) > 1 && (value[0] == '"' || value[0] == '\'') && value[len(value)-1] == value[0] {
			value = value[1 : len(value)-1]
		} else if at := strings.IndexAny(value, ";#"); at >= 0 {
			value = strings.TrimSpace(value[:at])
		}
		keys[key] = value
	}
	return keys
}

// npmLogins reads the "//host/path/:key" lines. They name no scheme, so one is
// plain if a chosen registry on its host is.
func (s *Settings) npmLogins(keys map[string]string, file string, chosen []*Registry) (logins []*Registry) {
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		at := strings.LastIndex(key, ":")
		if !strings.HasPrefix(key, "//") || at < 0 {
			continue
		}
		place, value := key[:at], s.expand(keys[key], "${")
		decoded, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(value, "="))
		var user, token string
		switch key[at+1:] {
		case "_authToken":
			token = value
		case "_auth":
			user, token, _ = strings.Cut(string(decoded), ":")
		case "_password":
			user, token = s.expand(keys[place+":username"], "${"), string(decoded)
		}
		place = s.expand(place, "${")
		u, err := url.Parse("https:" + place)
		if token == "" || err != nil {
			continue
		}
		for _, r := range chosen {
			if r.address.Host == u.Host {
				u.Scheme = r.address.Scheme
			}
		}
		if r := s.add("npm", u.String(), file); r != nil {
			r.user, r.Token = user, token
			logins = append(logins, r)
		}
	}
	return logins
}

func (r *Registry) npmLogin() []string {
	if r.StandIn == "" {
		return nil
	}
	key, value := "_authToken", r.StandIn
	if r.user != "" {
		key, value = "_auth", base64.StdEncoding.EncodeToString([]byte(r.user+":"+r.StandIn))
	}
	return []string{fmt.Sprintf("//%s%s/:%s=%s", r.address.Host, strings.TrimSuffix(cmp.Or(r.address.RawPath, r.address.Path), "/"), key, value)}
}
