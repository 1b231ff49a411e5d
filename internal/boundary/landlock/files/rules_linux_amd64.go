package files

import (
	"golang.org/x/sys/unix"

	"paddock/internal/boundary/landlock/trap"
)

// olderRules has the calls from before those that take a folder.
func (b *Broker) olderRules() []trap.Rule {
	const microsecond = 1000
	return append([]trap.Rule{
		{Call: unix.SYS_OPEN, Serve: func(c call) reply { return b.open(c, cwd, c.Args[0], c.Int(1), uint32(c.Args[2])) }},
		{Call: unix.SYS_CREAT, Serve: func(c call) reply {
			return b.open(c, cwd, c.Args[0], unix.O_CREAT|unix.O_WRONLY|unix.O_TRUNC, uint32(c.Args[1]))
		}},
		{Call: unix.SYS_STAT, Serve: func(c call) reply { return b.stat(c, cwd, c.Args[0], c.Args[1], 0) }},
		{Call: unix.SYS_LSTAT, Serve: func(c call) reply { return b.stat(c, cwd, c.Args[0], c.Args[1], noFollow) }},
		{Call: unix.SYS_ACCESS, Serve: func(c call) reply { return b.access(c, cwd, c.Args[0], c.Int(1), 0) }},
		{Call: unix.SYS_READLINK, Serve: func(c call) reply { return b.readlink(c, cwd, c.Args[0], c.Args[1], c.Int(2)) }},
		{Call: unix.SYS_MKDIR, Serve: func(c call) reply { return b.mkdir(c, cwd, c.Args[0], c.Args[1]) }},
		{Call: unix.SYS_MKNOD, Serve: func(c call) reply { return b.mknod(c, cwd, c.Args[0], c.Args[1]) }},
		{Call: unix.SYS_SYMLINK, Serve: func(c call) reply { return b.symlink(c, c.Args[0], cwd, c.Args[1]) }},
		{Call: unix.SYS_LINK, Serve: func(c call) reply { return b.link(c, cwd, c.Args[0], cwd, c.Args[1], 0) }},
		{Call: unix.SYS_UNLINK, Serve: func(c call) reply { return b.unlink(c, cwd, c.Args[0], 0) }},
		{Call: unix.SYS_RMDIR, Serve: func(c call) reply { return b.unlink(c, cwd, c.Args[0], unix.AT_REMOVEDIR) }},
		{Call: unix.SYS_RENAME, Serve: func(c call) reply { return b.rename(c, cwd, c.Args[0], cwd, c.Args[1], 0) }},
		{Call: unix.SYS_CHMOD, Serve: func(c call) reply { return b.chmod(c, cwd, c.Args[0], c.Args[1], 0) }},
		{Call: unix.SYS_CHOWN, Serve: func(c call) reply { return b.chown(c, cwd, c.Args[0], c.Int(1), c.Int(2), 0) }},
		{Call: unix.SYS_LCHOWN, Serve: func(c call) reply { return b.chown(c, cwd, c.Args[0], c.Int(1), c.Int(2), noFollow) }},
		{Call: unix.SYS_UTIME, Serve: func(c call) reply { return b.setTimes(c, cwd, c.Args[0], c.Args[1], 0, 0) }},
		{Call: unix.SYS_UTIMES, Serve: func(c call) reply { return b.setTimes(c, cwd, c.Args[0], c.Args[1], microsecond, 0) }},
		{Call: unix.SYS_FUTIMESAT, Serve: func(c call) reply { return b.setTimes(c, c.Int(0), c.Args[1], c.Args[2], microsecond, 0) }},
	}, trap.Refuse(unix.ENOSYS, "it would map a file that the broker has not judged", unix.SYS_USELIB)...)
}
