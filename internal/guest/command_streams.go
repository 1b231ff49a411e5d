//go:build linux

package guest

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"paddock/internal/wire"
)

// streams is a command's stdin, stdout and stderr.
//
// A descriptor for a file of the host is more than a stream: its holder can
// change the file's mode, cut it short, or open it anew through /proc/self/fd
// the other way round. So the guest keeps such files, and the command gets a
// copy or a pipe, which also work as /dev/stdin and /dev/stdout.
type streams struct {
	child         [3]*os.File
	master, slave *os.File
	// lent is closed once the command has its own copies.
	lent []*os.File
	// settlers bring the host's files up to date at the command's exit.
	settlers []func() error
}

// openStreams takes over files. The result is never nil.
func (g *guest) openStreams(terminal *wire.Terminal, files []*os.File) (*streams, *startError) {
	s := &streams{}
	if terminal != nil {
		var err error
		g.confined(func() { err = s.openTerminal(terminal) })
		if err != nil {
			wire.CloseAll(files)
			return s, &startError{wire.StageTerminal, err}
		}
	}
	var stdout fs.FileInfo
	var null *os.File
	for i := range s.child {
		if terminal != nil && terminal.Streams[i] {
			s.child[i] = s.slave
			continue
		}
		if len(files) == 0 {
			return s, &startError{wire.StageSetup, unix.EBADF}
		}
		file := files[0]
		files = files[1:]
		info, err := file.Stat()
		switch {
		case err != nil:
			_ = file.Close()
		case g.ownStreams || isChannel(file, info, i) && !g.closedPipe(info):
			s.child[i] = s.lend(file)
		case wire.IsNull(info):
			_ = file.Close()
			if null == nil {
				null, err = g.openNull()
				s.lend(null)
			}
			s.child[i] = null
		case i == unix.Stdin:
			s.child[i], err = s.shieldInput(file, info)
		case stdout != nil && os.SameFile(stdout, info):
			// One pipe for both keeps their order.
			_ = file.Close()
			s.child[i] = s.child[unix.Stdout]
		case g.writableInside(file, info):
			// It gives nothing away, and `grep -r x . >out` must see which file it is.
			s.child[i] = s.lend(file)
		default:
			stdout = info
			s.child[i], err = s.shieldOutput(file)
		}
		if err != nil {
			wire.CloseAll(files)
			return s, &startError{wire.StageSetup, err}
		}
	}
	return s, nil
}

func (g *guest) openNull() (null *os.File, err error) {
	open := func() { null, err = os.OpenFile(os.DevNull, os.O_RDWR, 0) }
	if g.commands.inPlace != nil {
		open() // a broker would open this very file
	} else {
		g.confined(open)
	}
	return null, err
}

func (s *streams) lend(f *os.File) *os.File {
	s.lent = append(s.lent, f)
	return f
}

func (s *streams) handedOver() { wire.CloseAll(s.lent) }

// settle returns an error if output was lost.
func (s *streams) settle() error {
	var errs []error
	for _, settle := range s.settlers {
		errs = append(errs, settle())
	}
	return errors.Join(errs...)
}

func (s *streams) openTerminal(terminal *wire.Terminal) error {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	master, err := unix.Open("/dev/ptmx", flags|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	s.master = s.lend(os.NewFile(uintptr(master), "ptmx"))
	if err := unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0); err != nil {
		return err
	}
	slave, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, flags)
	if errno == unix.ENOTTY { // gVisor
		number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
		if err != nil {
			return err
		}
		fd, err := unix.Open("/dev/pts/"+strconv.Itoa(int(number)), flags, 0)
		if err != nil {
			return err
		}
		slave = uintptr(fd)
	} else if errno != 0 {
		return errno
	}
	s.slave = s.lend(os.NewFile(slave, "pts"))
	return errors.Join(
		unix.IoctlSetTermios(int(slave), unix.TCSETS, &terminal.Modes),
		unix.IoctlSetWinsize(int(slave), unix.TIOCSWINSZ, &terminal.Size))
}

// isChannel reports whether file leads to its other end and nowhere else. Any
// other socket could be connected anew, in the host's network.
func isChannel(file *os.File, info fs.FileInfo, stream int) bool {
	fd := int(file.Fd())
	switch info.Mode().Type() {
	case fs.ModeNamedPipe:
		var system unix.Statfs_t
		return stream != unix.Stdin && unix.Fstatfs(fd, &system) == nil && system.Type == unix.PIPEFS_MAGIC
	case fs.ModeSocket:
		domain, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DOMAIN)
		kind, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE)
		_, err := unix.Getpeername(fd)
		return domain == unix.AF_UNIX && kind == unix.SOCK_STREAM && err == nil
	default:
		return false
	}
}

// writableInside reports whether commands can do as they please with file anyway.
func (g *guest) writableInside(file *os.File, info fs.FileInfo) bool {
	if p := g.commands.inPlace; p != nil {
		return p.Writable(file)
	}
	path, err := os.Readlink(procPath(file))
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	var inside *os.File
	if g.confined(func() { inside, err = os.OpenFile(path, unix.O_PATH, 0) }); err != nil {
		return false
	}
	defer inside.Close()
	var mount unix.Statfs_t
	seen, err := inside.Stat()
	return err == nil && os.SameFile(seen, info) &&
		unix.Fstatfs(int(inside.Fd()), &mount) == nil && mount.Flags&(unix.ST_RDONLY|unix.ST_NOEXEC) == 0
}

func procPath(f *os.File) string { return "/proc/self/fd/" + strconv.Itoa(int(f.Fd())) }

// drain empties a pipe into a file for as long as anything writes to the pipe.
type drain struct {
	mu     sync.Mutex
	file   *os.File
	buffer []byte
	err    error
}

func (s *streams) shieldOutput(file *os.File) (*os.File, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	pipe, _ := reader.SyscallConn() // fails only for a nil file
	d := &drain{file: file, buffer: make([]byte, 64<<10)}
	go func() {
		_ = pipe.Read(d.move)
		wire.CloseAll([]*os.File{reader, file})
	}()
	s.settlers = append(s.settlers, func() error {
		d.mu.Lock()
		defer d.mu.Unlock()
		// Only what is there now: a process in the background may write for ever.
		_ = pipe.Control(func(fd uintptr) {
			left, _ := unix.IoctlGetInt(int(fd), unix.TIOCINQ)
			for n := 1; left > 0 && n > 0; left -= n {
				n, _ = d.moveOnce(fd)
			}
		})
		return d.err
	})
	return s.lend(writer), nil
}

// move empties the pipe, and reports whether that was the end.
func (d *drain) move(pipe uintptr) bool {
	for {
		d.mu.Lock()
		n, err := d.moveOnce(pipe)
		d.mu.Unlock()
		if n <= 0 {
			return !errors.Is(err, unix.EAGAIN)
		}
	}
}

func (d *drain) moveOnce(pipe uintptr) (int, error) {
	if d.err != nil {
		return 0, d.err
	}
	n, err := unix.Read(int(pipe), d.buffer)
	if n > 0 {
		_, d.err = d.file.Write(d.buffer[:n])
	}
	return n, err
}
