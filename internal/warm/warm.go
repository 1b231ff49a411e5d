// Package warm is imported for its effect: it does ahead, and in bulk, what the runtime
// would do bit by bit. For `paddock exec`, a second processor does most of that.
//
// It imports nothing that needs package unicode, so Go initialises it before the
// slow packages. Only speed depends on that.
package warm

import (
	"os"
	"os/signal"
	"syscall"
)

func init() {
	growStack()
	if len(os.Args) > 1 && os.Args[1] == "exec" {
		go func() {
			fillHeap()
			// The first Notify starts three threads. This signal does nothing if it is not caught either.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGWINCH)
		}()
	}
}
