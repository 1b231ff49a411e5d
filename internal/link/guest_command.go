//go:build linux

package link

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
	"golang.org/x/sys/unix"

	"paddock/internal/wire"
)

const (
	// maxBacklog is all that a pipe or a terminal can hold, so it bounds only the
	// output of processes that outlive the command.
	maxBacklog = 1 << 20
	// modesEvery is how soon a change of modes that comes with no output is seen.
	modesEvery = 50 * time.Millisecond
)

// runCommand plays the host to the runner, with pipes of its own making.
func (s *server) runCommand(control *yamux.Stream, command wire.Command, streams [4]*yamux.Stream, reported func()) {
	defer reported()
	defer hangUp(control)
	if s.Env != nil {
		command.Env = s.Env(command.Env)
	}
	terminal := streams[terminalStream]
	defer func() {
		if terminal != nil { // the command never started
			hangUp(terminal)
		}
	}()
	files, outputs, err := openPipes(command, streams)
	var channel *wire.Conn
	if err == nil {
		channel, err = s.runner.Channel()
	}
	if err == nil {
		defer channel.Close()
		err = channel.Send(command, files...)
	}
	if wire.CloseAll(files); err != nil {
		_ = sendOutward(control, wire.Report{State: wire.Failed, Stage: wire.StageSetup, Errno: unix.EIO})
		return
	}
	var ordering sync.Mutex
	order := func(order wire.Order) error {
		ordering.Lock()
		defer ordering.Unlock()
		return channel.Send(order)
	}
	go func() {
		defer channel.Close()
		takeOrders(control, order)
	}()
	resized := func() {
		if s.SignalResizes {
			_ = order(wire.Order{Verb: wire.SignalJob, Signal: unix.SIGWINCH}) // fails only once the command is over
		}
	}
	for {
		var report wire.Report
		given, err := channel.Receive(&report)
		if err != nil {
			return
		}
		if report.State == wire.Started && len(given) == 1 {
			outputs, terminal = append(outputs, carryTerminal(terminal, given[0], resized)), nil
		}
		final := report.State == wire.Exited || report.State == wire.Failed
		if final {
			for _, o := range outputs {
				o.flush()
			}
		}
		if sendOutward(control, report) != nil || final {
			return
		}
	}
}

func takeOrders(control io.Reader, obey func(wire.Order) error) {
	for {
		var order wire.Order
		if receiveInward(control, &order) != nil || obey(order) != nil {
			return
		}
	}
}

// openPipes returns the command's ends, and starts to carry the others.
func openPipes(command wire.Command, streams [4]*yamux.Stream) (files []*os.File, outputs []*output, err error) {
	for i, stream := range streams[:terminalStream] {
		var r, w *os.File
		switch {
		case command.TerminateAll, command.Terminal != nil && command.Terminal.Streams[i]:
			continue
		case stream == nil:
			w, err = os.OpenFile(os.DevNull, os.O_RDWR, 0)
		case i == unix.Stderr && stream == streams[unix.Stdout]:
			w = files[len(files)-1]
		default:
			if r, w, err = os.Pipe(); err == nil && i == unix.Stdin {
				// A write to /dev/stdin then fails, where it would wait for ever.
				_ = r.Chmod(0o400)
				go pour(stream, w)
				w = r
			} else if err == nil {
				outputs = append(outputs, carryPipe(stream, r))
			}
		}
		if err != nil {
			return files, outputs, err
		}
		w.Fd() // makes the command's end block
		files = append(files, w)
	}
	return files, outputs, nil
}

func pour(stream *yamux.Stream, pipe *os.File) {
	defer hangUp(stream)
	defer pipe.Close()
	for {
		_, data, err := readFrame(stream, maxData)
		if err != nil {
			return
		}
		if _, err := pipe.Write(data); err != nil {
			return
		}
	}
}

// output carries what a command writes.
type output struct {
	file   *os.File
	stream *yamux.Stream
	send   func([]byte) error
	size   int
	// marked is closed when all from before the exit has been sent.
	marked chan struct{}
}

func carryPipe(stream *yamux.Stream, pipe *os.File) *output {
	o := &output{file: pipe, stream: stream, size: maxData, marked: make(chan struct{})}
	o.send = func(data []byte) error { return writeFrame(stream, kindData, data) }
	go o.run(o.send)
	go func() {
		// The host hangs up when its reader has, which the command must meet too.
		_, _ = io.Copy(io.Discard, stream)
		_ = pipe.Close()
	}()
	return o
}

// run sends until the exit, and hands what comes after it to later.
func (o *output) run(later func([]byte) error) {
	mark := sync.OnceFunc(func() {
		_ = writeFrame(o.stream, kindMark, nil)
		close(o.marked)
	})
	defer hangUp(o.stream)
	defer o.file.Close()
	defer mark()
	buffer := make([]byte, o.size)
	for send := o.send; ; {
		n, err := o.file.Read(buffer)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			_ = o.file.SetReadDeadline(time.Time{})
			o.sendBacklog(buffer)
			mark()
			send = later
		} else if err != nil || send(buffer[:n]) != nil {
			return
		}
	}
}

func (o *output) sendBacklog(buffer []byte) {
	with(o.file, func(fd int) {
		for total := 0; total < maxBacklog; {
			n, _ := unix.Read(fd, buffer)
			if n <= 0 || o.send(buffer[:n]) != nil {
				return
			}
			total += n
		}
	})
}

func (o *output) flush() {
	_ = o.file.SetReadDeadline(time.Unix(1, 0))
	<-o.marked
}

// carryTerminal sends a terminal's output and modes, and takes its input and size.
func carryTerminal(stream *yamux.Stream, master *os.File, resized func()) *output {
	o := &output{file: master, stream: stream, size: wire.MaxPacket / 2, marked: make(chan struct{})}
	var sending sync.Mutex
	var told unix.Termios
	// The modes go first: a prompt must not show before those that go with it.
	o.send = func(data []byte) (err error) {
		sending.Lock()
		defer sending.Unlock()
		with(master, func(fd int) {
			// The host knows a line's end only if "\r\n" is in one piece.
			for last := make([]byte, 1); len(data) > 0 && len(data) < wire.MaxPacket-1 && data[len(data)-1] == '\r'; {
				if n, _ := unix.Read(fd, last); n != 1 {
					break
				}
				data = append(data, last[0])
			}
			if modes, _ := unix.IoctlGetTermios(fd, unix.TCGETS); modes != nil && *modes != told {
				told, err = *modes, writeFrame(stream, kindTerminal, wire.Packet(wire.PacketModes, modes))
			}
		})
		if err != nil || len(data) == 0 {
			return err
		}
		return writeFrame(stream, kindTerminal, wire.Packet(wire.PacketData, data))
	}
	// What is left in the background may go on writing, to nobody.
	go o.run(func([]byte) error { return nil })
	go func() {
		for o.send(nil) == nil {
			select {
			case <-o.marked:
				return
			case <-time.After(modesEvery):
			}
		}
	}()
	go o.takeInput(resized)
	return o
}

func (o *output) takeInput(resized func()) {
	for {
		_, packet, err := readFrame(o.stream, maxData)
		if err != nil {
			break
		}
		var size unix.Winsize
		if wire.Unpack(packet, wire.PacketSize, &size) {
			with(o.file, func(fd int) { _ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &size) })
			resized()
		} else if len(packet) > 1 {
			_, _ = o.file.Write(packet[1:]) // fails only once the command is over
		}
	}
	select {
	case <-o.marked:
	default:
		_ = o.file.Close() // the user's terminal has hung up
	}
}

// with calls use with f's descriptor, unless f is closed.
func with(f *os.File, use func(fd int)) {
	if raw, err := f.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) })
	}
}
