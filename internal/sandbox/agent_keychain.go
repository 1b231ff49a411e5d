package sandbox

import (
	"slices"

	"paddock/internal/gateway/intercept"
	"paddock/internal/keyfile"
	"paddock/internal/policy"
	"paddock/internal/profile"
	"paddock/internal/secret"
)

// adoptKeychainLogin makes a stand-in of the one token that the agent keeps in the
// user's keychain. Without one, the agent asks for a sign-in as it would outside.
func (s *Sandbox) adoptKeychainLogin() {
	agent := s.layers.profile
	if agent == nil || s.Configure || s.Bare {
		return
	}
	entry := agent.Details().KeychainToken
	if entry == nil || s.extras.Env[entry.Var] != "" || s.passedValue(entry.Var) != "" {
		return
	}
	// Asking a locked keychain puts up a prompt, so the settings must name a user.
	settings, _ := keyfile.Load(agent.Path(s.Env, entry.File))
	users, providers := settings.Find(entry.User), agent.Providers()
	at := slices.IndexFunc(providers, func(p profile.Provider) bool { return p.KeyVar == entry.Var })
	if len(users) == 0 || at < 0 {
		return
	}
	origin := policy.Origin{Layer: policy.LayerProfile, File: "the agent's login in the keychain"}
	hosts, err := parseHosts(profile.KeyHosts(s.Env, agent, providers[at]), origin)
	if err != nil {
		return
	}
	text, _ := secret.FromKeychain(s.Env, entry.Service, entry.Prefix+settings.Text(users[0]...))
	if value, err := secret.CleanValue(text); err == nil && len(value) >= minKey {
		s.addSecret(intercept.Secret{Name: entry.Var, Value: value, Hosts: hosts, Rule: origin.File})
	}
}
