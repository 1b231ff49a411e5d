package boundary

// Measurable is an Instance that has no limits of its own, and whose cost to the
// host can be measured from outside.
type Measurable interface {
	// HostPID returns the host's process from which all that the sandbox runs on
	// descends. Call it after Build.
	HostPID() (int, error)
}
