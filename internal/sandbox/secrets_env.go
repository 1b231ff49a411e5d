package sandbox

import (
	"maps"
	"path"
	"slices"
	"strings"

	"paddock/internal/policy"
	"paddock/internal/profile"
	"paddock/internal/secretref"
)

// withholdValues takes real values out of the sandbox's copy of the user's
// environment, so that no "env.pass" can carry one in under another name.
func (s *Sandbox) withholdValues(credentials []string) {
	vars := make([]string, 0, len(s.Env.Vars))
	for _, variable := range s.Env.Vars {
		name, text, _ := strings.Cut(variable, "=")
		if len(credentials) > 0 && (secretref.IsCredential(name) ||
			slices.ContainsFunc(credentials, func(credential string) bool { return holds(text, credential) })) {
			if s.passedByName(name) {
				s.warnf("%s is not passed in: it unlocks the source of a secret", name)
			}
			continue
		}
		if standIn, ok := s.secrets.sources[name]; ok {
			text = standIn
		}
		for _, each := range s.secrets.all {
			if _, configured := s.Policy().Secrets[each.Name]; holds(text, each.Value) && (configured || !s.realKeyWanted(name)) {
				text = strings.ReplaceAll(text, each.Value, each.StandIn)
			}
		}
		vars = append(vars, name+"="+text)
	}
	s.Env.Vars = vars
	s.withholdExpanded()
}

func holds(text, value string) bool {
	return len(value) >= minKey && text == value || len(value) >= minEmbedded && strings.Contains(text, value)
}

// withholdExpanded takes out the values that the user's own shell has put in the
// command or in `-e NAME=VALUE`, as it does between double quotes.
func (s *Sandbox) withholdExpanded() {
	p := *s.Policy()
	p.Env.Set, s.Command = maps.Clone(p.Env.Set), slices.Clone(s.Command)
	for _, each := range s.secrets.all {
		if _, configured := p.Secrets[each.Name]; !configured {
			continue
		}
		for i := 1; i < len(s.Command); i++ {
			if holds(s.Command[i], each.Value) {
				s.Command[i] = strings.ReplaceAll(s.Command[i], each.Value, each.StandIn)
			}
		}
		for name, set := range p.Env.Set {
			if holds(set.Value, each.Value) {
				set.Value = strings.ReplaceAll(set.Value, each.Value, each.StandIn)
				p.Env.Set[name] = set
			}
		}
	}
	s.current.Store(&p)
}

// realKeyWanted reports whether the user asked for this provider's key itself.
func (s *Sandbox) realKeyWanted(name string) bool {
	return s.passedByName(name) && slices.ContainsFunc(profile.Providers(), func(p profile.Provider) bool { return p.KeyVar == name })
}

func (s *Sandbox) passedByName(name string) bool {
	return slices.ContainsFunc(s.Policy().Env.Pass, func(pass policy.Setting[string]) bool { return pass.Value == name })
}

// passedValue returns what the policy gives a variable that is not inherited.
func (s *Sandbox) passedValue(name string) string {
	if set, ok := s.Policy().Env.Set[name]; ok {
		return set.Value
	}
	for _, pass := range s.Policy().Env.Pass {
		if matched, _ := path.Match(pass.Value, name); matched {
			return s.Env.Get(name)
		}
	}
	return ""
}

// yieldToExtras drops the policy's own word on the CA variables where vars already
// includes it. Left in, it would win, and the sandbox's CA would not be trusted.
func (s *Sandbox) yieldToExtras(vars map[string]string) {
	p := *s.Policy()
	p.Env.Pass = slices.DeleteFunc(slices.Clone(p.Env.Pass), func(pass policy.Setting[string]) bool { return vars[pass.Value] != "" })
	p.Env.Set = maps.Clone(p.Env.Set)
	delete(p.Env.Set, "JAVA_TOOL_OPTIONS")
	s.current.Store(&p)
}
