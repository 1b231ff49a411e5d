package convert

import (
	"slices"

	"paddock/internal/policy"
)

// srtMask is a variable whose value srt swaps on the way out.
type srtMask struct {
	field
	name string
	// hosts is nil for every allowed host.
	hosts []string
}

func (r *srtReader) credentialKeys() fields {
	const signing = "paddock does not sign requests again"
	return fields{
		"envVars": r.each(r.credentialVar), "files": r.each(r.credentialFile),
		"allowPlaintextInject": r.cannot("paddock sends a real value only over TLS"),
		"awsPairs":             r.cannot(signing), "sigv4": r.cannot(signing),
	}
}

// credential reads what both kinds of entry have, and reports whether it is masked.
func (r *srtReader) credential(f field, nameKey string, known fields) (name field, masked bool) {
	var mode field
	known[nameKey], known["mode"] = func(f field) { name = f }, func(f field) { mode = f }
	r.object(f, known.ignoring("onExtractNoMatch", "maskClaims", "maskDuplicates"))
	if name.Kind != policy.KindString || (mode.Text != "deny" && mode.Text != "mask") {
		r.fail(f, "an entry is incomplete", `give it "`+nameKey+`", and "mode": "deny" or "mask"`)
	}
	return name, mode.Text == "mask"
}

func (r *srtReader) credentialVar(f field) {
	mask, inPart := srtMask{field: f}, false
	partly := func(f field) { inPart = inPart || f.asksForSomething() }
	name, masked := r.credential(f, "name", fields{"extract": partly, "decode": partly, "injectHosts": func(f field) {
		mask.hosts = []string{}
		r.strings(func(f field) {
			if host, ok := r.host(f, f.Text); ok {
				add(&mask.hosts, host)
			}
		})(f)
	}})
	switch mask.name = name.Text; {
	case masked && inPart:
		r.unhonouredf(f.key, "%s is left out: a stand-in replaces a whole value, not a part that extract or decode picks", mask.name)
	case masked:
		r.masks = append(r.masks, mask)
		return
	}
	add(&r.settings.Unset, mask.name)
}

func (r *srtReader) credentialFile(f field) {
	name, masked := r.credential(f, "path", fields{}.ignoring("extract", "decode", "injectHosts"))
	if r.err != nil {
		return
	}
	if entry, _ := r.path(name); entry != "" {
		add(&r.Filesystem.DenyRead, entry)
	}
	if masked {
		r.unhonouredf(f.key, "%s is hidden, not masked: paddock has stand-ins only in variables", name.Text)
	}
}

// blankUnset keeps a variable that the original withholds from coming in by
// itself, as an agent's provider key would.
func (r *srtReader) blankUnset() {
	for _, name := range r.settings.Unset {
		if r.Env.Set == nil {
			r.Env.Set = map[string]string{}
		}
		r.Env.Set[name] = ""
		delete(r.Secrets, name)
		r.notef("credentials.envVars", "%s is empty inside, rather than unset", name)
	}
}

// finishMasks keeps each secret within the allowed hosts, since in paddock
// naming a host for a secret allows it.
func (r *srtReader) finishMasks() {
	for _, mask := range r.masks {
		var hosts []string
		for _, allowed := range r.Network.AllowedDomains {
			if mask.hosts == nil || slices.ContainsFunc(mask.hosts, func(host string) bool { return covers(host, allowed) }) {
				add(&hosts, allowed)
			}
			for _, host := range mask.hosts {
				if covers(allowed, host) {
					add(&hosts, host)
				}
			}
		}
		if hosts == nil {
			add(&r.settings.Unset, mask.name)
			r.notef(mask.key, "%s is left out: no allowed host may be sent it", mask.name)
			continue
		}
		if r.Secrets == nil {
			r.Secrets = map[string]Secret{}
		}
		r.Secrets[mask.name] = Secret{From: "env:" + mask.name, Hosts: hosts}
	}
}
