package sandbox

import (
	"slices"

	"paddock/internal/boundary"
	"paddock/internal/netns"
)

// catchNamedPorts tells a far guest of the ports that the policy in force names.
// The ports' lock is held.
func (s *Sandbox) catchNamedPorts() error {
	far, ok := s.instance.(boundary.Far)
	if !ok {
		return nil
	}
	ports := &s.network.ports
	known := len(ports.caught)
	for _, rule := range s.Policy().Network.AllowedDomains {
		if rule.Port != 0 && rule.Name != "localhost" && !rule.Prefix.IsValid() && !slices.Contains(ports.caught, rule.Port) {
			ports.caught = append(ports.caught, rule.Port)
		}
	}
	if len(ports.caught) == known {
		return nil
	}
	return far.CatchPorts(ports.caught)
}

func (s *Sandbox) listeningInside() ([]int, error) {
	if far, ok := s.instance.(boundary.Far); ok {
		return far.Listening()
	}
	return netns.Listening(s.instance.PID())
}
