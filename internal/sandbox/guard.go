package sandbox

type guardPart struct{}

func (s *Sandbox) findProject() error { return nil }

func (s *Sandbox) prepareGuard() error { return nil }

func (s *Sandbox) startGuard() error { return nil }
