package sandbox

type PolicyOptions struct{}

type policyPart struct{}

func (s *Sandbox) loadPolicy() error { return nil }
