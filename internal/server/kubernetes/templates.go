//go:build linux

package kubernetes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"paddock/internal/fault"
	"paddock/internal/policy"
	"paddock/internal/server/hosted"
)

// usualClasses has the boundaries that a pod can stand for, and the runtime class
// that each takes unless the operator names another.
func usualClasses() map[string]string {
	return map[string]string{"native": "", "container": "", "gvisor": "gvisor", "vm": "kata"}
}

// ParseRuntimeClasses reads words of the form [BOUNDARY=]CLASS. A class alone is
// for the templates that ask for no kernel of their own.
func ParseRuntimeClasses(words []string) (map[string]string, error) {
	classes := map[string]string{}
	for _, word := range words {
		wall, class, found := strings.Cut(word, "=")
		if !found {
			wall, class = "container", word
		}
		if _, known := usualClasses()[wall]; !known || wall == "native" || class == "" {
			return nil, fault.New(fmt.Sprintf("cannot read --runtime-class %q", word), "give CLASS, gvisor=CLASS or vm=CLASS")
		}
		classes[wall] = class
	}
	return classes, nil
}

func (c Config) runtimeClass(template *policy.Policy) string {
	wall := template.Boundary.Value
	if wall == "native" {
		wall = "container"
	}
	return cmp.Or(c.RuntimeClasses[wall], usualClasses()[wall])
}

func loadTemplates(config hosted.Config) (*hosted.Host, error) {
	host, err := hosted.New(config)
	for name, p := range host.Policies {
		err = cmp.Or(err, checkTemplate(name, p))
	}
	return host, err
}

// checkTemplate refuses what a policy can say but a pod would not honour.
func checkTemplate(name string, p *policy.Policy) error {
	refuse := func(what, remedy string) error {
		return fault.New(fmt.Sprintf("the template %q uses %s, which the kubernetes driver does not support", name, what), remedy)
	}
	for _, entry := range p.Entries() {
		ofHost := strings.HasPrefix(entry.Key, "filesystem.") || strings.HasPrefix(entry.Key, "process.") || entry.Key == "network.allowUnixSockets"
		if ofHost && entry.Origin.Layer != policy.LayerBuiltin && entry.Value != "false" {
			return refuse(fmt.Sprintf("%s (%s)", entry.Key, entry.Origin), "remove it: a pod has only what its image holds")
		}
	}
	if at := slices.IndexFunc(p.Network.AllowedDomains, func(rule policy.HostRule) bool {
		return rule.Prefix.IsValid() && !rule.Prefix.Addr().IsLoopback()
	}); at >= 0 {
		return refuse(fmt.Sprintf("an address in network.allowedDomains (%s)", p.Network.AllowedDomains[at].Origin), "list the host by its name")
	}
	return nil
}
