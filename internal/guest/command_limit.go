//go:build linux

package guest

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// withMostProcesses lowers RLIMIT_NPROC, which the kernel counts for each user
// namespace. The guest keeps its own: it would crash if it could not make a thread.
func withMostProcesses(limits []unix.Rlimit, most int) []unix.Rlimit {
	if most == 0 {
		return limits
	}
	for resource := len(limits); resource <= unix.RLIMIT_NPROC; resource++ {
		var own unix.Rlimit
		_ = unix.Getrlimit(resource, &own) // every kernel has these
		limits = append(limits, own)
	}
	ownThreads, _ := runtime.ThreadCreateProfile(nil)
	limit, bound := &limits[unix.RLIMIT_NPROC], uint64(most+ownThreads)
	limit.Cur, limit.Max = min(limit.Cur, bound), min(limit.Max, bound)
	return limits
}
