package sandbox

type networkPart struct{}

func (s *Sandbox) prepareNetwork() error { return nil }

func (s *Sandbox) startNetwork() error { return nil }
