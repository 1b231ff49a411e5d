package sandbox

type grantsPart struct {
	questions questions
}

func (s *Sandbox) startGrants() error { return nil }
