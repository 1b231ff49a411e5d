package sandbox

import (
	"errors"
	"slices"
	"syscall"

	"paddock/internal/boundary"
	"paddock/internal/fault"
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
	var added []int
	for _, rule := range s.Policy().Network.AllowedDomains {
		if rule.Port != 0 && rule.Name != "localhost" && !rule.Prefix.IsValid() && !slices.Contains(ports.caught, rule.Port) {
			added = append(added, rule.Port)
		}
	}
	if len(added) == 0 {
		return nil
	}
	if err := far.CatchPorts(added); errors.Is(err, syscall.EADDRINUSE) {
		return fault.Wrap(err, "in the "+s.wall.Name+" boundary no host is reached on a port that a server inside holds on every address",
			"stop that server, or have it listen on 127.0.0.1")
	} else if err != nil {
		return err
	}
	ports.caught = append(ports.caught, added...)
	return nil
}

func (s *Sandbox) listeningInside() ([]int, error) {
	if far, ok := s.instance.(boundary.Far); ok {
		return far.Listening()
	}
	return netns.Listening(s.instance.PID())
}
