package sandbox

type StageOptions struct{}

type stagePart struct{}

func (s *Sandbox) prepareStage() error { return nil }
