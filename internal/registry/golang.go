package registry

import (
	"cmp"
	"strings"
)

// goSettings are the keys of `go env -w`, besides GOPROXY, that choose where modules come from.
const goSettings = "GOPRIVATE GONOPROXY GONOSUMDB GOSUMDB GOFLAGS GOTOOLCHAIN GOVCS"

func (s *Settings) readGo() {
	file, written, ok := s.path(s.config("go/env"), "GOENV"), map[string]string{}, true
	if s.env.Get("GOENV") != "off" {
		var text []byte
		text, ok = s.read("go", file)
		for line := range strings.Lines(string(text)) {
			key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
			written[key] = value
		}
	}
	if !ok {
		s.onWrite(func(in *Inside) { in.Env["GOPROXY"] = "https://" + Nowhere })
		return
	}
	list := cmp.Or(s.variable("GOPROXY"), setValue{written["GOPROXY"], file})
	var proxies []index
	for address := range strings.FieldsFuncSeq(list.text, func(r rune) bool { return r == ',' || r == '|' }) {
		if strings.ContainsAny(address, ".:/") && !strings.Contains(address, ":/") && address[0] != '/' {
			address = "https://" + address
		}
		r := s.add("go", address, list.from)
		if r != nil {
			s.useNetrc(r)
		}
		proxies = append(proxies, index{address, r})
	}
	s.onWrite(func(in *Inside) {
		for key := range strings.FieldsSeq(goSettings) {
			if value := written[key]; s.env.Get(key) == "" && !strings.Contains(value, "@") {
				in.set(key, value)
			}
		}
		var links []string
		for _, proxy := range proxies {
			// Asked without its login, a proxy may answer "not found", and Go would try the next.
			if links = append(links, proxy.String()); proxy.Registry != nil && proxy.Closed {
				break
			}
		}
		// After "|" Go tries the next on any error, a refusal included.
		in.set("GOPROXY", strings.Join(links, ","))
	})
}
