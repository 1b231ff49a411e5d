package sandbox

type AgentOptions struct{}

type agentPart struct{}

func (s *Sandbox) prepareAgent() error { return nil }

func (s *Sandbox) startAgent() error { return nil }
