package landlock

import (
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"paddock/internal/boundary/landlock/trap"
)

// segments is the sandbox's System V memory, which PostgreSQL needs. The guest
// makes each segment, with no key on the host, and commands reach no other.
type segments struct {
	mu    sync.Mutex
	byKey map[int]int
	all   []int
}

func isOwnSegment(id int) bool {
	var state unix.SysvShmDesc
	_, err := unix.SysvShmCtl(id, unix.IPC_STAT, &state)
	return err == nil && int(state.Cpid) == os.Getpid()
}

func (s *segments) rules() []trap.Rule {
	onlyOwn := func(c *trap.Call) trap.Reply {
		s.mu.Lock()
		defer s.mu.Unlock()
		// A segment of the host's may come from an earlier process with the guest's id.
		if !slices.Contains(s.all, c.Int(0)) || !isOwnSegment(c.Int(0)) {
			return trap.Done(unix.EINVAL)
		}
		return trap.Continue() // the id is in a register
	}
	return []trap.Rule{{Call: unix.SYS_SHMGET, Serve: s.get}, {Call: unix.SYS_SHMAT, Serve: onlyOwn}, {Call: unix.SYS_SHMCTL, Serve: onlyOwn}}
}

func (s *segments) get(c *trap.Call) trap.Reply {
	const exclusive, othersMode = unix.IPC_CREAT | unix.IPC_EXCL, 0o077
	key, flags := c.Int(0), c.Int(2)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch id, known := s.byKey[key]; {
	case key == unix.IPC_PRIVATE:
	case known && isOwnSegment(id) && flags&exclusive == exclusive:
		return trap.Done(unix.EEXIST)
	case known && isOwnSegment(id):
		return trap.Value(id)
	case flags&unix.IPC_CREAT == 0:
		return trap.Done(unix.ENOENT)
	}
	id, err := unix.SysvShmGet(unix.IPC_PRIVATE, int(c.Args[1]), flags&^othersMode|0o400)
	if err != nil {
		return trap.Done(err)
	}
	if s.byKey == nil {
		s.byKey = map[int]int{}
	}
	s.byKey[key], s.all = id, append(s.all, id)
	return trap.Value(id)
}

// remove frees what commands have left, which would outlast them.
func (s *segments) remove() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range s.all {
		if isOwnSegment(id) {
			_, _ = unix.SysvShmCtl(id, unix.IPC_RMID, nil)
		}
	}
}
