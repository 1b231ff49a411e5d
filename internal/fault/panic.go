package fault

import (
	"fmt"
	"runtime/debug"
)

// Panic is a bug that was caught.
type Panic struct {
	// Kind is the type of what was thrown, or the runtime's words. The value itself may hold a secret.
	Kind  string
	Stack []byte
}

func (p *Panic) Error() string { return "a fault in the server: " + p.Kind }

// Contain, deferred, stops a panic and hands it to handle. If that is nil the
// panic goes on, which is right for a process that has only one sandbox.
func Contain(handle func(*Panic)) {
	if handle == nil {
		return
	}
	if thrown := recover(); thrown != nil {
		handle(Caught(thrown))
	}
}

// Caught describes what recover has returned.
func Caught(thrown any) *Panic {
	if fromRuntime, ok := thrown.(interface {
		error
		RuntimeError()
	}); ok {
		return &Panic{fromRuntime.Error(), debug.Stack()}
	}
	return &Panic{fmt.Sprintf("panic of type %T", thrown), debug.Stack()}
}
