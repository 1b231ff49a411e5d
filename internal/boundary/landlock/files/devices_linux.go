package files

import (
	"errors"
	"io/fs"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"paddock/internal/boundary/landlock/trap"
	"paddock/internal/fsutil"
	"paddock/internal/plan"
)

// Terminals is the host's folder of terminals, which the sandbox shares.
const Terminals = "/dev/pts"

// withDevices spells out each Dev step.
func withDevices(steps []plan.Step) (all []plan.Step) {
	for _, step := range steps {
		if step.Op != plan.Dev {
			all = append(all, step)
			continue
		}
		dev := step.Target + "/"
		all = append(all,
			plan.Step{Op: plan.Scratch, Target: step.Target},
			plan.Step{Op: plan.Dir, Target: dev + "shm", Mode: fs.ModeSticky | 0o777},
			plan.Step{Op: plan.Link, Target: dev + "fd", Source: "/proc/self/fd"})
		for fd, name := range []string{"stdin", "stdout", "stderr"} {
			all = append(all, plan.Step{Op: plan.Link, Target: dev + name, Source: "/proc/self/fd/" + strconv.Itoa(fd)})
		}
		for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty", "pts", "ptmx"} {
			source := "/dev/" + name
			if name == "ptmx" {
				source = fsutil.Resolve(source) // a link in containers
			}
			all = append(all, plan.Step{Op: plan.Bind, Source: source, Target: dev + name, Device: true, ReadOnly: true, NoExec: true, Optional: name != "null"})
		}
	}
	return all
}

// terminals has a handle on the far end of each terminal that was made inside, by
// its device. Once that is closed the handle opens nothing, whoever gets its number.
type terminals struct {
	mu   sync.Mutex
	ends map[uint64]*node
}

func (b *Broker) openDevice(c *trap.Call, n *node, flags int) (int, error) {
	const (
		controlling, multiplexer = 0, 2 // minor numbers
		ttyMajor, terminalMajor  = 5, 136
		terminalField            = 7
	)
	major, minor := unix.Major(n.stat.Rdev), unix.Minor(n.stat.Rdev)
	switch char := n.is(unix.S_IFCHR); {
	case !n.Mount.Device:
		return none, unix.EACCES
	case char && major == terminalMajor:
		return b.openTerminal(n.stat.Rdev, flags, unix.EACCES)
	case char && major == ttyMajor && minor == controlling:
		return b.openTerminal(c.Stat(terminalField), flags, unix.ENXIO)
	case char && major == ttyMajor && minor == multiplexer:
		return b.newTerminal(n, flags)
	}
	return b.reopen(n, flags)
}

func (b *Broker) openTerminal(device uint64, flags int, otherwise error) (int, error) {
	b.terminals.mu.Lock()
	defer b.terminals.mu.Unlock()
	end := b.terminals.ends[device]
	if end == nil || unix.Fstat(end.fd, &end.stat) != nil || end.stat.Nlink == 0 {
		return none, otherwise
	}
	return b.reopen(end, flags)
}

func (b *Broker) newTerminal(multiplexer *node, flags int) (int, error) {
	master, err := b.reopen(multiplexer, flags)
	if err != nil {
		return none, err
	}
	fd, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, unix.O_PATH|unix.O_CLOEXEC)
	if errno != 0 {
		return none, errors.Join(errno, unix.Close(master))
	}
	end := &node{fd: int(fd), dir: none}
	_ = unix.Fstat(end.fd, &end.stat)
	t := &b.terminals
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ends == nil {
		t.ends = map[uint64]*node{}
	}
	if old := t.ends[end.stat.Rdev]; old != nil {
		old.close()
	}
	t.ends[end.stat.Rdev] = end
	return master, nil
}
