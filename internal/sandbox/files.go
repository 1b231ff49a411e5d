package sandbox

type FileOptions struct{}

type filesPart struct{}

func (s *Sandbox) makePlan() error { return nil }

func (s *Sandbox) startFiles() error { return nil }
