package warm

// growStack gives the calling goroutine the stack that a start needs, in one step.
// Each step of the usual growth looks up every function on the stack, in cold tables.
//
//go:noinline
func growStack() {
	var room [24 << 10]byte
	keep(room[:])
}

//go:noinline
func keep([]byte) {}
