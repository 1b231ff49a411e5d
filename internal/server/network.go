package server

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"paddock/internal/gateway/intercept"
	"paddock/internal/policy"
	"paddock/internal/server/driver"
	"paddock/internal/server/store"
)

const (
	// maxRules and maxPolicy bound the work of deciding one connection.
	maxRules, maxPolicy = 1000, 10_000
	maxSecrets          = 100
	// leastStandIn keeps a stand-in from being found in a header by chance.
	leastStandIn = 8
)

// clientSecret is paddockd's own addition to a request to create. It is never stored.
type clientSecret struct {
	Name, Value, StandIn string
	Hosts                []string
	// Seconds, unless zero, is how long it may be used.
	Seconds uint32
	Dummy   bool
}

func secretsOf(given []clientSecret) (all []intercept.Secret, err error) {
	size := 0
	for _, each := range given {
		size += len(each.Name) + len(each.Value) + len(each.StandIn) + len(strings.Join(each.Hosts, ","))
		switch {
		case len(given) > maxSecrets || size > maxSettings:
			return nil, refuse(tooLarge, "there may be %d secrets, of %d KiB in all", maxSecrets, maxSettings>>10)
		case each.Value == "" || len(each.StandIn) < leastStandIn || len(each.Hosts) == 0 || !httpguts.ValidHeaderFieldValue(each.Value):
			return nil, refuse(invalid, "the secret %q needs hosts, a value that fits in a header, and a stand-in of %d bytes or more", clip(each.Name), leastStandIn)
		}
		secret := intercept.Secret{Name: each.Name, Value: each.Value, StandIn: each.StandIn, Dummy: each.Dummy, Rule: "the client's secrets"}
		if each.Seconds > 0 {
			secret.Until = time.Now().Add(time.Duration(each.Seconds) * time.Second)
		}
		for _, text := range each.Hosts {
			host, err := policy.ParseHost(text, policy.Origin{})
			if err != nil {
				return nil, refuse(invalid, "the secret %q cannot be pinned to %q", clip(each.Name), clip(text))
			}
			secret.Hosts = append(secret.Hosts, host)
		}
		all = append(all, secret)
	}
	return all, nil
}

// egressOf checks a client's rules.
func egressOf(record store.Sandbox) (egress driver.Egress, err error) {
	network := record.Network
	if len(network.AllowOut)+len(network.DenyOut)+len(network.Rules) > maxRules {
		return egress, refuse(invalid, "there are more than %d network rules", maxRules)
	}
	// They stay in memory, and are part of every listing.
	if data, _ := json.Marshal(network); len(data) > 2*maxSettings {
		return egress, refuse(tooLarge, "the network settings are larger than %d KiB", 2*maxSettings>>10)
	}
	if own := network.Policy; own != nil {
		if own.Size() > maxPolicy {
			return egress, refuse(invalid, "network.policy has more than %d entries", maxPolicy)
		}
		if egress.Policy, err = own.Policy(); err != nil {
			return egress, refuse(invalid, "%s", clip(err.Error()))
		}
	}
	if isFalse(record.Internet) {
		egress.Deny = []netip.Prefix{netip.PrefixFrom(netip.IPv4Unspecified(), 0)}
	}
	for _, text := range network.DenyOut {
		rule, err := policy.ParseDeniedHost(text, policy.Origin{})
		if err != nil || !rule.Prefix.IsValid() || rule.Port != 0 {
			return egress, refuse(invalid, "denyOut takes addresses and ranges, and %q is neither", clip(text))
		}
		egress.Deny = append(egress.Deny, rule.Prefix)
	}
	for _, text := range network.AllowOut {
		// Like an entry that denies, this one may be "*".
		rule, err := policy.ParseDeniedHost(text, policy.Origin{})
		switch {
		case err != nil || rule.Port != 0:
			return egress, refuse(invalid, "allowOut takes addresses, ranges, names and *.name, and %q is none of them", clip(text))
		case !rule.Prefix.IsValid() && !egress.DeniesAll():
			return egress, refuse(invalid, "a name in allowOut means nothing unless denyOut has 0.0.0.0/0")
		}
		egress.Allow = append(egress.Allow, rule)
	}
	egress.Headers, err = headersOf(network.Rules)
	return egress, err
}

func headersOf(rules map[string][]store.Rule) (map[string]map[string]string, error) {
	framing := []string{"Host", "Content-Length", "Transfer-Encoding", "Connection", "Upgrade", "Te", "Trailer", "Range", "Accept-Encoding"}
	all, size := map[string]map[string]string{}, 0
	for unsafeHost, list := range rules {
		host, err := policy.CleanHost(unsafeHost)
		if err != nil {
			return nil, refuse(invalid, "a rule needs one host's full name: %v", err)
		}
		all[host] = map[string]string{}
		for _, rule := range list {
			size += sizeOf(rule.Transform.Headers)
			for name, value := range rule.Transform.Headers {
				name = http.CanonicalHeaderKey(name)
				if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) || slices.Contains(framing, name) {
					return nil, refuse(invalid, "the header %q for %s cannot be set, or not to that value", clip(name), host)
				}
				all[host][name] = value
			}
		}
	}
	if size > maxSettings {
		return nil, refuse(tooLarge, "the headers are larger than %d KiB", maxSettings>>10)
	}
	return all, nil
}

func (c call) setNetwork() error {
	var request struct {
		AllowOut, DenyOut []string
		Rules             map[string][]store.Rule
		Internet          *bool `json:"allow_internet_access"`
	}
	return c.change(&request, func(b *sandbox) (int, any, error) {
		if b.record.Paused {
			return 0, nil, refuse(conflict, "the sandbox is paused; connect to it first")
		}
		record := b.record
		record.Network.AllowOut, record.Network.DenyOut, record.Network.Rules = request.AllowOut, request.DenyOut, request.Rules
		record.Internet = request.Internet
		egress, err := egressOf(record)
		if err == nil {
			err = c.boot(b)
		}
		if err == nil {
			err = b.run.SetEgress(egress)
		}
		if err != nil {
			return 0, nil, err
		}
		if err := c.save(b, record); err != nil {
			earlier, _ := egressOf(b.record) // it passed when it was stored
			return 0, nil, errors.Join(err, b.run.SetEgress(earlier))
		}
		return http.StatusNoContent, nil, nil
	})
}
