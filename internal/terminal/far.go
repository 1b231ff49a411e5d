package terminal

import (
	"os"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/wire"
)

// A far terminal is on another kernel. Its master is a socket of packets, which
// also tell its modes, and there is no slave to show whether anything is reading.

// readOutput reads one piece of output, and takes in the modes that come before it.
func (r *relay) readOutput(master int) ([]byte, error) {
	for r.far {
		n, err := unix.Read(master, r.buffer)
		if n <= 0 {
			return nil, err
		}
		var modes unix.Termios
		if !wire.Unpack(r.buffer[:n], wire.PacketModes, &modes) {
			return r.buffer[1:n], nil
		}
		r.mu.Lock()
		r.modes = modes
		r.adjust()
		r.mu.Unlock()
	}
	n, err := unix.Read(master, r.buffer[:len(r.buffer)/2])
	if n <= 0 {
		return nil, err
	}
	for n < len(r.buffer) && r.buffer[n-1] == '\r' { // keep "\r\n" in one piece
		if more, _ := unix.Read(master, r.buffer[n:n+1]); more != 1 {
			break
		}
		n++
	}
	return r.buffer[:n], nil
}

// writeInput fails only once the command is over.
func (r *relay) writeInput(input []byte) {
	if r.far {
		input = wire.Packet(wire.PacketData, input)
	}
	_, _ = r.master.Write(input)
}

func (r *relay) setSize(size unix.Winsize) {
	with(r.master, func(fd int) {
		if r.far {
			_, _ = unix.Write(fd, wire.Packet(wire.PacketSize, &size))
		} else {
			_ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &size)
		}
	})
}

// awaitOrders waits until the orders so far have been taken. A link passes them on
// from this very process, which is about to stop. An empty order carries a pipe,
// which whoever reads the order closes.
func (s *session) awaitOrders() {
	taken, token, err := os.Pipe()
	if err != nil {
		return
	}
	defer taken.Close()
	_, _ = s.conn.Send(wire.Order{}, token), token.Close()
	_ = taken.SetReadDeadline(time.Now().Add(grace))
	_, _ = taken.Read(make([]byte, 1))
}
