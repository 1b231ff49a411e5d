package sandbox

type grantsPart struct{}

func (s *Sandbox) startGrants() error { return nil }
