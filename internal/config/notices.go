package config

import (
	"fmt"
	"slices"
	"strings"

	"paddock/internal/policy"
)

// Notices says what was skipped, in one line for each reason.
func (l *Loaded) Notices() []string {
	var notices []string
	if list := l.skipped(policy.SkipUntrusted); list != "" {
		notices = append(notices, fmt.Sprintf("%s is not trusted, so it only narrows; skipped %s. Read it, then run `paddock policy trust`", ProjectName, list))
	}
	for _, why := range []policy.SkipReason{policy.SkipSystem, policy.SkipUnset, skipElsewhere} {
		if list := l.skipped(why); list != "" {
			notices = append(notices, fmt.Sprintf("skipped %s: %s", list, why))
		}
	}
	return notices
}

func (l *Loaded) skipped(why policy.SkipReason) string {
	const most = 4
	var named []string
	count := 0
	for _, skip := range l.Skipped {
		if skip.Why != why {
			continue
		}
		if count++; count > most {
			continue
		}
		if skip.Key == "env.set" || skip.Key == "secrets" {
			skip.Value = skip.Value[:strings.IndexAny(skip.Value+" ", "= ")]
		}
		if why == policy.SkipUntrusted {
			named = append(named, skip.String())
		} else {
			named = append(named, fmt.Sprintf("%s (%s)", skip.Entry, skip.Origin))
		}
	}
	if count > most {
		named = append(named, fmt.Sprintf("and %d more (see `paddock policy show`)", count-most))
	}
	return strings.Join(named, ", ")
}

// Advice names rules that are valid and probably not what was meant.
func (l *Loaded) Advice() []string {
	network := &l.Policy.Network
	if network.Unlisted.Value != policy.UnlistedDeny {
		return nil
	}
	var advice []string
	for _, rule := range network.Rules {
		// The first test is indexed, and settles it for most rules.
		if rule.Allow != nil && !l.Policy.DecideHost(rule.Host.Name, rule.Host.Port).Allow &&
			!slices.ContainsFunc(network.AllowedDomains, rule.Host.Overlaps) {
			advice = append(advice, fmt.Sprintf(`%s: a rule does not allow its host; add %q to "allowedDomains" too`, rule.Origin, rule.Host.Text))
		}
	}
	return advice
}
