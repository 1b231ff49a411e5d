//go:build !linux

package rig

const withinVar = "PADDOCK_WITHIN"

// Within fails the test: only Linux has user namespaces to forbid.
func (m *Machine) Within(place string) { m.t.Fatalf("%s=%s needs Linux", withinVar, place) }

func serveWithin() {}
