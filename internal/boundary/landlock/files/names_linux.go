package files

import (
	"cmp"

	"golang.org/x/sys/unix"

	"paddock/internal/boundary/landlock/trap"
)

// This file has the calls that make, move and remove names. They act on a name
// in a judged folder. What a row is about can be moved by none of them, so the
// name cannot come to mean such a file after it was judged.

// free says why a name cannot be made.
func (n *node) free() error {
	if n.fd != none {
		return unix.EEXIST
	}
	return n.writable()
}

// movable says why a name cannot be taken away, or given to another file.
func (n *node) movable() error {
	if n.Point && n.fd != none || n.Holds || n.dir == none {
		return unix.EBUSY
	}
	return n.writable()
}

func (b *Broker) makeName(c *trap.Call, dirFD int, address uint64, create func(*node) error) trap.Reply {
	n, err := b.named(c, dirFD, address, false)
	if err != nil {
		return trap.Done(err)
	}
	defer n.close()
	if err := n.free(); err != nil {
		return trap.Done(err)
	}
	return trap.Done(create(n))
}

func (b *Broker) mkdir(c *trap.Call, dirFD int, address, mode uint64) trap.Reply {
	return b.makeName(c, dirFD, address, func(n *node) error { return unix.Mkdirat(n.dir, n.name, uint32(mode)&^c.Umask()) })
}

func (b *Broker) mknod(c *trap.Call, dirFD int, address, mode uint64) trap.Reply {
	return b.makeName(c, dirFD, address, func(n *node) error {
		if kind := mode & unix.S_IFMT; kind == unix.S_IFCHR || kind == unix.S_IFBLK {
			return unix.EPERM
		}
		return unix.Mknodat(n.dir, n.name, uint32(mode)&^c.Umask(), 0)
	})
}

func (b *Broker) symlink(c *trap.Call, text uint64, dirFD int, address uint64) trap.Reply {
	return b.makeName(c, dirFD, address, func(n *node) error {
		unsafeText, err := c.String(text)
		if err != nil {
			return err
		}
		return unix.Symlinkat(unsafeText, n.dir, n.name)
	})
}

func (b *Broker) link(c *trap.Call, oldDir int, oldAddress uint64, dirFD int, address uint64, flags int) trap.Reply {
	lookup := flags & unix.AT_EMPTY_PATH
	if flags&unix.AT_SYMLINK_FOLLOW == 0 {
		lookup |= unix.AT_SYMLINK_NOFOLLOW
	}
	return b.with(c, oldDir, oldAddress, lookup, func(old *node) trap.Reply {
		return b.makeName(c, dirFD, address, func(n *node) error {
			// A second name would have the rights of its own place.
			if old.Mount != n.Mount || old.writable() != nil {
				return unix.EXDEV
			}
			b.naming.RLock()
			defer b.naming.RUnlock()
			return unix.Linkat(b.ownFDs, old.handle(), n.dir, n.name, unix.AT_SYMLINK_FOLLOW)
		})
	})
}

func (b *Broker) unlink(c *trap.Call, dirFD int, address uint64, flags int) trap.Reply {
	n, err := b.named(c, dirFD, address, false)
	if err != nil {
		return trap.Done(err)
	}
	defer n.close()
	if n.fd == none {
		return trap.Done(unix.ENOENT)
	}
	if n.is(unix.S_IFDIR) && flags&unix.AT_REMOVEDIR == 0 {
		return trap.Done(unix.EISDIR)
	}
	if err := n.movable(); err != nil {
		return trap.Done(err)
	}
	return trap.Done(unix.Unlinkat(n.dir, n.name, flags))
}

func (b *Broker) rename(c *trap.Call, oldDir int, oldAddress uint64, dirFD int, address uint64, flags int) trap.Reply {
	old, err := b.named(c, oldDir, oldAddress, false)
	if err != nil {
		return trap.Done(err)
	}
	defer old.close()
	n, err := b.named(c, dirFD, address, false)
	if err != nil {
		return trap.Done(err)
	}
	defer n.close()
	switch {
	case old.fd == none:
		err = unix.ENOENT
	case flags&^(unix.RENAME_NOREPLACE|unix.RENAME_EXCHANGE) != 0:
		err = unix.EINVAL
	case flags&unix.RENAME_NOREPLACE != 0 && n.fd != none:
		err = unix.EEXIST
	case n.slash && !old.is(unix.S_IFDIR):
		err = unix.ENOTDIR
	default:
		if err = cmp.Or(old.movable(), n.movable()); err == nil && old.Mount != n.Mount {
			err = unix.EXDEV
		}
	}
	if err != nil {
		return trap.Done(err)
	}
	b.naming.RLock()
	defer b.naming.RUnlock()
	return trap.Done(unix.Renameat2(old.dir, old.name, n.dir, n.name, uint(flags)))
}
