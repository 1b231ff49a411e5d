//go:build linux

package guest

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/wire"
)

const (
	// maxCopiedInput is the largest file on stdin that stays seekable.
	maxCopiedInput = 8 << 20
	// maxMirrored is how much of a pipe is passed on without reading ahead.
	maxMirrored = 1 << 20
	pipeSize    = 64 << 10
	// readOnlyPipe makes a write to /dev/stdin fail, where it would wait for ever.
	readOnlyPipe = 0o400
)

// shieldInput leaves file's offset where the command stopped reading, so that
// `while read line; do paddock run …; done < file` loses no line.
func (s *streams) shieldInput(file *os.File, info fs.FileInfo) (*os.File, error) {
	if info.Mode().Type() == fs.ModeNamedPipe {
		return s.mirrorPipe(file)
	}
	start, err := file.Seek(0, io.SeekCurrent)
	if err != nil || !info.Mode().IsRegular() {
		return s.feed(file, nil)
	}
	if info.Size() == 0 || info.Size() > maxCopiedInput { // files in /proc claim to be empty
		return s.feed(file, func(taken int64) { _, _ = file.Seek(start+taken, io.SeekStart) })
	}
	sealed, err := sealedCopy(io.NewSectionReader(file, 0, maxCopiedInput), start)
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	s.settlers = append(s.settlers, func() error {
		if offset, err := sealed.Seek(0, io.SeekCurrent); err == nil && offset != start {
			_, _ = file.Seek(offset, io.SeekStart)
		}
		wire.CloseAll([]*os.File{sealed, file})
		return nil
	})
	return sealed, nil
}

func sealedCopy(content io.Reader, offset int64) (*os.File, error) {
	const flags = unix.MFD_CLOEXEC | unix.MFD_ALLOW_SEALING
	fd, err := unix.MemfdCreate("stdin", flags|unix.MFD_NOEXEC_SEAL)
	if errors.Is(err, unix.EINVAL) { // before Linux 6.3
		fd, err = unix.MemfdCreate("stdin", flags)
	}
	if err != nil {
		return nil, err
	}
	sealed := os.NewFile(uintptr(fd), "stdin")
	_, copyErr := io.Copy(sealed, content)
	_, seekErr := sealed.Seek(offset, io.SeekStart)
	_, sealErr := unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_WRITE|unix.F_SEAL_GROW|unix.F_SEAL_SHRINK)
	if err := errors.Join(copyErr, seekErr, sealErr); err != nil {
		_ = sealed.Close()
		return nil, err
	}
	return sealed, nil
}

// feed pours file into a pipe. rewind, if set, is told how much the command took.
func (s *streams) feed(file *os.File, rewind func(taken int64)) (*os.File, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	_ = reader.Chmod(readOnlyPipe)
	poured := make(chan int64, 1)
	go func() {
		// Hiding the files' own methods rules out splice, whose pages would stay the file's.
		n, _ := io.Copy(struct{ io.Writer }{writer}, struct{ io.Reader }{file})
		_ = writer.Close()
		poured <- n
	}()
	s.settlers = append(s.settlers, func() error {
		_ = writer.Close()
		if rewind != nil {
			n := <-poured
			unread, _ := unix.IoctlGetInt(int(reader.Fd()), unix.TIOCINQ)
			rewind(max(0, n-int64(unread)))
		}
		wire.CloseAll([]*os.File{reader, file})
		return nil
	})
	return reader, nil
}

// mirror shows one pipe's content in another, and takes from the first only what
// has been read from the second.
//
// Whoever holds a pipe can open its other end. Given the real one, a command run
// by `curl … | sh` could add to the script that the host's shell is reading.
type mirror struct {
	source, reader, writer *os.File
	// readerFD is taken once: File.Fd would undo a mode that the command sets.
	readerFD uintptr
	// shown is the size of the piece that is in both pipes.
	shown int
}

func (s *streams) mirrorPipe(file *os.File) (*os.File, error) {
	// Opened anew, it can be non-blocking without the caller's being so.
	source, err := os.OpenFile(procPath(file), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrPermission) {
		return s.lend(file), nil // another user's, so the command cannot open it either
	}
	_ = file.Close()
	if err != nil {
		return nil, err
	}
	m := &mirror{source: source}
	if m.reader, m.writer, err = os.Pipe(); err != nil {
		_ = source.Close()
		return nil, err
	}
	m.readerFD = m.reader.Fd()
	_ = m.reader.Chmod(readOnlyPipe)
	// With room for one piece, the pipe is writable only when it is empty.
	_, _ = unix.FcntlInt(m.readerFD, unix.F_SETPIPE_SZ, 1)
	// Input that is waiting must be there at the command's first look.
	if err := m.show(false); errors.Is(err, io.EOF) {
		_ = m.writer.Close()
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		m.run()
		_ = m.writer.Close()
	}()
	s.settlers = append(s.settlers, func() error {
		_, _ = m.source.SetDeadline(time.Now()), m.writer.Close()
		<-done
		m.take(m.shown - m.unread())
		wire.CloseAll([]*os.File{m.source, m.reader})
		return nil
	})
	return m.reader, nil
}

func (m *mirror) run() {
	for total := 0; total < maxMirrored && !m.enlarged(); m.shown = 0 {
		if m.shown == 0 && m.show(true) != nil || m.awaitEmpty() != nil {
			return
		}
		total += m.shown
		m.take(m.shown)
	}
	// Such a command wants speed more than it wants to share.
	m.take(m.shown)
	if m.shown = 0; !m.enlarged() {
		_, _ = unix.FcntlInt(m.readerFD, unix.F_SETPIPE_SZ, pipeSize)
	}
	_, _ = io.CopyBuffer(struct{ io.Writer }{m.writer}, struct{ io.Reader }{m.source}, make([]byte, pipeSize))
}

func (m *mirror) enlarged() bool {
	size, _ := unix.FcntlInt(m.readerFD, unix.F_GETPIPE_SZ, 0)
	return size > os.Getpagesize()
}

// awaitEmpty also looks now and then, since a pipe that the command has enlarged
// was never full, and so wakes nobody.
func (m *mirror) awaitEmpty() error {
	const firstPause, longestPause = 5 * time.Millisecond, time.Second
	writer, _ := m.writer.SyscallConn()          // fails only for a nil file
	defer m.writer.SetWriteDeadline(time.Time{}) //nolint:errcheck // fails only once closed
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		_ = m.writer.SetWriteDeadline(time.Now().Add(pause))
		if err := writer.Write(func(uintptr) bool { return m.unread() == 0 }); !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
	}
}

// show copies the source's first piece, without taking it.
func (m *mirror) show(wait bool) error {
	source, _ := m.source.SyscallConn() // these fail only for a nil file
	writer, _ := m.writer.SyscallConn()
	var n int64
	var teeErr error
	err := source.Read(func(from uintptr) bool {
		teeErr = os.ErrClosed
		_ = writer.Control(func(to uintptr) { n, teeErr = unix.Tee(int(from), int(to), pipeSize, unix.SPLICE_F_NONBLOCK) })
		return !wait || !errors.Is(teeErr, unix.EAGAIN)
	})
	if err := errors.Join(err, teeErr); err != nil {
		return err
	}
	if m.shown = int(n); n == 0 {
		return io.EOF
	}
	return nil
}

func (m *mirror) unread() int {
	n, _ := unix.IoctlGetInt(int(m.readerFD), unix.TIOCINQ)
	return n
}

// take drops n bytes of the source, or fewer if another reader was quicker.
func (m *mirror) take(n int) {
	if source, err := m.source.SyscallConn(); err == nil && n > 0 {
		_ = source.Control(func(fd uintptr) { _, _ = unix.Read(int(fd), make([]byte, n)) })
	}
}
