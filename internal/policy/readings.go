package policy

// Readings returns each path that a server might take a request's target for.
func Readings(rawTarget string) ([]string, error) {
	r, err := readRequest("GET", rawTarget)
	return r.paths, err
}
