package sandbox

type secretsPart struct{}

func (s *Sandbox) prepareSecrets() error { return nil }
