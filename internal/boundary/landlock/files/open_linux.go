package files

import (
	"errors"
	"path"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/boundary/landlock/trap"
	"paddock/internal/plan"
)

const (
	modeBits = 0o7777
	// tmpFile is the bit that O_TMPFILE has besides O_DIRECTORY.
	tmpFile = unix.O_TMPFILE &^ unix.O_DIRECTORY
)

func (b *Broker) open(c *trap.Call, dirFD int, address uint64, flags int, mode uint32) trap.Reply {
	unsafePath, err := c.String(address)
	if err != nil {
		return trap.Done(err)
	}
	if flags&unix.O_PATH != 0 {
		flags &= unix.O_PATH | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	}
	const exclusive, tries = unix.O_CREAT | unix.O_EXCL, 100
	follow := flags&unix.O_NOFOLLOW == 0 && flags&exclusive != exclusive || strings.HasSuffix(unsafePath, "/")
	for range tries {
		n, err := b.resolve(c, dirFD, unsafePath, follow)
		if err != nil {
			return trap.Done(err)
		}
		if n.fd != none {
			defer n.close()
			if flags&unix.O_PATH != 0 && kernelAgrees(c, dirFD, unsafePath, follow, n) {
				// A handle cannot be handed over, and whatever is done through one is judged then.
				return trap.Continue()
			}
			return b.openExisting(c, n, flags&^unix.O_PATH, mode)
		}
		fd, err := create(c, n, flags, mode)
		if n.close(); err == nil {
			return c.Give(fd, flags&unix.O_CLOEXEC != 0)
		}
		// Another may have made the file meanwhile, which must then be judged.
		if !errors.Is(err, unix.EEXIST) || flags&unix.O_EXCL != 0 {
			return trap.Done(err)
		}
	}
	return trap.Done(unix.EBUSY)
}

func create(c *trap.Call, n *node, flags int, mode uint32) (int, error) {
	switch {
	case flags&unix.O_CREAT == 0:
		return none, unix.ENOENT
	case n.slash:
		return none, unix.EISDIR
	case n.writable() != nil:
		return none, n.writable()
	}
	return unix.Openat(n.dir, n.name, flags|unix.O_EXCL|unix.O_CLOEXEC, mode&modeBits&^c.Umask())
}

func (b *Broker) openExisting(c *trap.Call, n *node, flags int, mode uint32) trap.Reply {
	var fd int
	var err error
	closeOnExec, writes := flags&unix.O_CLOEXEC != 0, flags&(unix.O_ACCMODE|unix.O_TRUNC|tmpFile) != 0
	switch {
	case flags&unix.O_CREAT != 0 && flags&unix.O_EXCL != 0:
		err = unix.EEXIST
	case n.Hidden || n.mayBeOwnMemory():
		err = unix.EACCES
	case n.is(unix.S_IFLNK):
		err = unix.ELOOP
	case n.is(unix.S_IFDIR) && flags&tmpFile == 0 && (writes || flags&unix.O_CREAT != 0):
		err = unix.EISDIR
	case n.is(unix.S_IFCHR) || n.is(unix.S_IFBLK):
		fd, err = b.openDevice(c, n, flags&^(unix.O_CREAT|unix.O_NOFOLLOW))
	case writes && n.ReadOnly:
		err = unix.EROFS
	case flags&tmpFile != 0:
		fd, err = unix.Openat(n.fd, ".", flags|unix.O_CLOEXEC, mode&modeBits&^c.Umask())
	case n.is(unix.S_IFIFO) && flags&unix.O_NONBLOCK == 0 && n.Mount.Op != 0:
		return b.openFIFO(c, n, flags&^(unix.O_CREAT|unix.O_NOFOLLOW))
	default:
		fd, err = b.reopen(n, flags&^(unix.O_CREAT|unix.O_NOFOLLOW))
	}
	if err != nil {
		return trap.Done(err)
	}
	return c.Give(fd, closeOnExec)
}

// mayBeOwnMemory reports whether n is the memory of a process that runs the broker's
// program. Until its exec a command borrows the broker's, which the broker may always open.
func (n *node) mayBeOwnMemory() bool {
	if n.Mount.Op != plan.Proc || path.Base(n.Path) != "mem" {
		return false
	}
	var theirs, ours unix.Stat_t
	return errors.Join(unix.Fstatat(n.dir, "exe", &theirs, 0), unix.Stat("/proc/self/exe", &ours)) != nil || identityOf(&theirs) == identityOf(&ours)
}

// openFIFO waits for the other end, for as long as the caller lives.
func (b *Broker) openFIFO(c *trap.Call, n *node, flags int) trap.Reply {
	pipe := *n
	pipe.dir, n.fd = none, none
	return c.Slowly(func() trap.Reply {
		opened := make(chan struct{})
		defer close(opened)
		go func() {
			defer pipe.close()
			for tick := time.Tick(100 * time.Millisecond); ; {
				select {
				case <-opened:
					return
				case <-tick:
				}
				if c.Waiting() {
					continue
				}
				if both, err := b.reopen(&pipe, unix.O_RDWR); err == nil {
					_ = unix.Close(both)
				}
			}
		}()
		fd, err := b.reopen(&pipe, flags)
		if err != nil {
			return trap.Done(err)
		}
		return c.Give(fd, flags&unix.O_CLOEXEC != 0)
	})
}

// kernelAgrees reports whether the kernel, left to itself, would find n by a path.
func kernelAgrees(c *trap.Call, dirFD int, unsafePath string, follow bool, n *node) bool {
	if n.Mount.Op == plan.Proc || n.Mount.Op == 0 {
		return true // in /proc it would find the broker's own entries
	}
	if unsafePath[0] != '/' && c != nil {
		unsafePath = c.Descriptor(dirFD) + "/" + unsafePath
	} else {
		for _, own := range []string{"/proc/self/", "/proc/thread-self/", "/dev/fd/"} {
			if strings.HasPrefix(unsafePath, own) {
				return true
			}
		}
	}
	var stat unix.Stat_t
	flags := unix.AT_SYMLINK_NOFOLLOW
	if follow {
		flags = 0
	}
	return unix.Fstatat(unix.AT_FDCWD, unsafePath, &stat, flags) == nil && identityOf(&stat) == identityOf(&n.stat)
}

func (n *node) handle() string { return strconv.Itoa(n.fd) }
