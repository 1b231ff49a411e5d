package kernel

// Process is a little of what the kernel tells of one.
type Process struct {
	PID, Parent int
	// Ended marks one that has yet to be waited for.
	Stopped, Ended bool
}
