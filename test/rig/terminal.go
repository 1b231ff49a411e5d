package rig

import (
	"os"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// Keys to Send to a Terminal.
const (
	Enter = "\r"
	CtrlC = "\x03"
	CtrlD = "\x04"
	CtrlZ = "\x1a"
)

// Terminal is a process with a controlling terminal. All that the terminal
// shows, the echo of what is typed included, counts as its stdout.
type Terminal struct {
	*Process
	// Master is the terminal emulator's end, for ioctls through its SyscallConn.
	Master *os.File
}

// Terminal starts a program on a new terminal of 24 rows and 80 columns.
func (m *Machine) Terminal(argv ...string) *Terminal {
	m.t.Helper()
	if m.prepareBoundary != nil {
		m.prepareBoundary()
	}
	return m.TerminalOfSize(24, 80, argv...)
}

// TerminalOfSize is Terminal with a size.
func (m *Machine) TerminalOfSize(rows, columns uint16, argv ...string) *Terminal {
	m.t.Helper()
	blocking, slave, err := pty.Open()
	m.check(err)
	defer closeAll(blocking, slave)
	m.check(pty.Setsize(blocking, &pty.Winsize{Rows: rows, Cols: columns}))
	m.give(slave)

	// A read of the library's master could not be interrupted.
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	m.check(err)
	m.check(unix.SetNonblock(fd, true))
	master := os.NewFile(uintptr(fd), "terminal")

	cmd := m.Command(argv...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = slave, slave, slave
	cmd.SysProcAttr.Setctty = true
	return &Terminal{Process: watch(m.t, cmd, m.launch(cmd), master, record(master), &recording{}), Master: master}
}

// Resize changes the terminal's size, as dragging its window would.
func (t *Terminal) Resize(rows, columns uint16) {
	t.t.Helper()
	conn, err := t.Master.SyscallConn()
	if err == nil {
		_ = conn.Control(func(fd uintptr) {
			err = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: columns})
		})
	}
	if err != nil {
		t.t.Fatalf("resize the terminal: %v", err)
	}
}
