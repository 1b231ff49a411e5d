package sandbox

type limitsPart struct{}

func (s *Sandbox) prepareLimits() error { return nil }

func (s *Sandbox) startLimits() error { return nil }
