package sandbox

func (s *Sandbox) launch() error { return nil }

func (s *Sandbox) checkBoundary() error { return nil }

func (s *Sandbox) build() error { return nil }
