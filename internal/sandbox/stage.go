package sandbox

// StageOptions is what the user asked for about staging.
type StageOptions struct {
	// Stage holds the sandbox's changes to the project back until they are applied.
	Stage bool
}

type stagePart struct{}

func (s *Sandbox) prepareStage() error { return nil }
