package sandbox

type controlPart struct{}

func (s *Sandbox) claimName() error { return nil }

func (s *Sandbox) startControl() error { return nil }
