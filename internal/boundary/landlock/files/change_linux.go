package files

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"paddock/internal/boundary/landlock/trap"
	"paddock/internal/plan"
)

// This file has the calls that change what is known of a file. A descriptor that
// was opened for reading is enough for them, so those that take one are here too.

func (b *Broker) change(c *trap.Call, dirFD int, address uint64, flags int, act func(*node) error) trap.Reply {
	return b.with(c, dirFD, address, flags, func(n *node) trap.Reply {
		if err := n.writable(); err != nil {
			return trap.Done(err)
		}
		if n.Mount.Op == plan.Proc {
			return trap.Done(unix.EPERM)
		}
		return trap.Done(act(n))
	})
}

func (b *Broker) chmod(c *trap.Call, dirFD int, address, mode uint64, flags int) trap.Reply {
	return b.change(c, dirFD, address, flags, func(n *node) error {
		if n.is(unix.S_IFLNK) {
			return unix.EOPNOTSUPP
		}
		return unix.Fchmodat(b.ownFDs, n.handle(), uint32(mode), 0)
	})
}

func (b *Broker) chown(c *trap.Call, dirFD int, address uint64, user, group, flags int) trap.Reply {
	return b.change(c, dirFD, address, flags, func(n *node) error { return unix.Fchownat(n.fd, "", user, group, unix.AT_EMPTY_PATH) })
}

func (b *Broker) truncate(c *trap.Call) trap.Reply {
	return b.change(c, unix.AT_FDCWD, c.Args[0], 0, func(n *node) error { return unix.Truncate(ownFD(n.fd), int64(c.Args[1])) })
}

// setTimes reads times that are pairs of seconds and of so many nanoseconds, or just seconds for zero.
func (b *Broker) setTimes(c *trap.Call, dirFD int, address, given uint64, unit int64, flags int) trap.Reply {
	if address == 0 && dirFD != unix.AT_FDCWD {
		flags |= unix.AT_EMPTY_PATH
	}
	return b.change(c, dirFD, address, flags, func(n *node) error {
		times := [2]unix.Timespec{{Nsec: unix.UTIME_NOW}, {Nsec: unix.UTIME_NOW}}
		if given != 0 {
			raw := trap.Bytes(&times)
			if unit == 0 {
				raw = raw[:unsafe.Sizeof(times[0])]
			}
			if err := c.Read(given, raw); err != nil {
				return err
			}
			if unit == 0 {
				times[1].Sec = times[0].Nsec
			}
			times[0].Nsec, times[1].Nsec = times[0].Nsec*unit, times[1].Nsec*unit
		}
		return unix.UtimesNanoAt(b.ownFDs, n.handle(), times[:], 0)
	})
}

func (b *Broker) setAttribute(c *trap.Call, dirFD int, address uint64, flags int) trap.Reply {
	return b.change(c, dirFD, address, flags, func(n *node) error {
		if c.Args[3] > maxAttribute {
			return unix.E2BIG
		}
		value := make([]byte, c.Args[3])
		name, err := c.String(c.Args[1])
		if err == nil {
			err = c.Read(c.Args[2], value)
		}
		if err != nil {
			return err
		}
		return unix.Setxattr(ownFD(n.fd), name, value, c.Int(4))
	})
}

func (b *Broker) removeAttribute(c *trap.Call, dirFD int, address uint64, flags int) trap.Reply {
	return b.change(c, dirFD, address, flags, func(n *node) error {
		name, err := c.String(c.Args[1])
		if err != nil {
			return err
		}
		return unix.Removexattr(ownFD(n.fd), name)
	})
}
