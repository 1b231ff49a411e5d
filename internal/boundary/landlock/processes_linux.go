package landlock

import (
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"paddock/internal/boundary/landlock/trap"
	"paddock/internal/guest"
)

// processes tells the sandbox's processes from the host's, for the guest.
type processes struct{ supervisor int }

// isInside reports whether an id is that of a command, or of one of its threads.
// Landlock lets the guest signal only those, itself, and the thread that started it.
func (p processes) isInside(id int) bool {
	return id > 0 && unix.Kill(id, 0) == nil &&
		errors.Is(unix.Tgkill(os.Getpid(), id, 0), unix.ESRCH) && errors.Is(unix.Tgkill(p.supervisor, id, 0), unix.ESRCH)
}

// aimedAt serves a call that changes the process which an argument names.
func (p processes) aimedAt(call uint32, argument int) []trap.Rule {
	return []trap.Rule{
		{Call: call, When: []trap.Test{trap.Is(argument, 0)}, Verdict: trap.Allow},
		{Call: call, Serve: func(c *trap.Call) trap.Reply {
			if !p.isInside(c.Int(argument)) {
				return trap.Done(unix.ESRCH)
			}
			return trap.Continue() // the id is in a register, which the caller cannot change
		}},
	}
}

// rules closes what a PID and an IPC namespace would, and Landlock does not. They come first.
func (p processes) rules() []trap.Rule {
	const ioUser = 3 // IOPRIO_WHO_USER
	marked := []trap.Test{trap.Is(5, guest.ChildMark)}
	return slices.Concat([]trap.Rule{
		// The broker guards none of these three.
		{Call: unix.SYS_EXECVE, When: marked, Verdict: trap.Allow},
		{Call: unix.SYS_CHDIR, When: marked, Verdict: trap.Allow},
		{Call: unix.SYS_RT_SIGACTION, When: marked, Verdict: trap.Allow},
		{Call: unix.SYS_RT_SIGACTION, When: []trap.Test{trap.Is(0, uint32(unix.SIGCHLD))}, Serve: restartAfterChild},
		// The broker could not read the paths that such a process names.
		{Call: unix.SYS_PRCTL, When: []trap.Test{trap.Is(0, unix.PR_SET_DUMPABLE)}, Verdict: trap.Pretend},
		// The kernel refuses a second listener only while the broker lives. After that a
		// command's own would come first, and could let every call continue.
		trap.RefuseWhen(unix.EBUSY, unix.SYS_SECCOMP, trap.Has(1, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)),
		trap.RefuseWhen(unix.EPERM, unix.SYS_SETPRIORITY, trap.Is(0, unix.PRIO_USER)),
		trap.RefuseWhen(unix.EPERM, unix.SYS_IOPRIO_SET, trap.Is(0, ioUser)),
	},
		// A process group's leader is inside only if all of the group is.
		p.aimedAt(unix.SYS_SETPRIORITY, 1), p.aimedAt(unix.SYS_IOPRIO_SET, 1),
		p.aimedAt(unix.SYS_PRLIMIT64, 0), p.aimedAt(unix.SYS_SCHED_SETAFFINITY, 0), p.aimedAt(unix.SYS_SCHED_SETATTR, 0),
		p.aimedAt(unix.SYS_SCHED_SETPARAM, 0), p.aimedAt(unix.SYS_SCHED_SETSCHEDULER, 0),
		trap.Refuse(unix.ENOSYS, "semaphores and message queues are shared with all of the user's processes",
			unix.SYS_SEMGET, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP, unix.SYS_SEMCTL,
			unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL, unix.SYS_MQ_OPEN, unix.SYS_MQ_UNLINK),
	)
}

// restartAfterChild adds SA_RESTART to a handler of SIGCHLD. A signal can cut short
// the wait for the broker, and a shell does not expect stat to fail because a child has ended.
func restartAfterChild(c *trap.Call) trap.Reply {
	const restart, ignore = 0x10000000, 1
	var action struct{ handler, flags uint64 }
	if c.Args[1] != 0 && c.Read(c.Args[1], trap.Bytes(&action)) == nil && action.handler > ignore && action.flags&restart == 0 {
		action.flags |= restart
		_ = c.Write(c.Args[1], trap.Bytes(&action))
	}
	return trap.Continue()
}
