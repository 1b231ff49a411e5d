//go:build linux

package engine

// HostPID implements boundary.Measurable.
func (in *instance) HostPID() (int, error) { return in.outer.PID(), nil }
