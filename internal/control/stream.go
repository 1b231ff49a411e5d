package control

import (
	"bufio"
	"errors"
	"io"
	"net"
	"os"
	"sync"

	"paddock/internal/fault"
	"paddock/internal/wire"
	"paddock/internal/wire/codec"
)

// header goes before each message. Both ends are the user's own, but may be of
// different releases, so its fields keep their names.
type header struct {
	// Op is set in a client's first message.
	Op       string
	HasValue bool
	// End marks a handler's return; Cause, Remedy and Code are its error.
	End           bool
	Cause, Remedy string
	Code          int
}

// Stream is one exchange between a command and a supervisor. Values travel by
// package codec: use structs of exported fields, and the same type at both ends. Any
// number of goroutines may Send; one at a time may Receive.
type Stream struct {
	socket  *net.UnixConn
	decoder *codec.Decoder
	arrived []*os.File
	// next is a header whose value has yet to be received.
	next *header

	sending sync.Mutex
	pending pendingBytes
	encoder *codec.Encoder
}

type pendingBytes []byte

func (p *pendingBytes) Write(b []byte) (int, error) {
	*p = append(*p, b...)
	return len(b), nil
}

// fileReader reads a stream's bytes, and keeps the files that come with them.
type fileReader struct{ *Stream }

func (r fileReader) Read(p []byte) (int, error) {
	n, files, err := wire.ReadWithFiles(r.socket, p)
	r.arrived = append(r.arrived, files...)
	return n, err
}

func newStream(socket *net.UnixConn) *Stream {
	s := &Stream{socket: socket}
	s.encoder, s.decoder = codec.NewEncoder(&s.pending), codec.NewDecoder(bufio.NewReader(fileReader{s}))
	return s
}

// SameBuild reports whether the other end is known to run this very program.
func (s *Stream) SameBuild() bool { return s.encoder.SameBuild }

// Send writes one value, with copies of files.
func (s *Stream) Send(value any, files ...*os.File) error { return s.send(header{}, value, files) }

func (s *Stream) send(h header, value any, files []*os.File) error {
	s.sending.Lock()
	defer s.sending.Unlock()
	s.pending, h.HasValue = s.pending[:0], value != nil
	err := s.encoder.Encode(h)
	if err == nil && h.HasValue {
		err = s.encoder.Encode(value)
	}
	rights, rightsErr := wire.Rights(files)
	if err := errors.Join(err, rightsErr); err != nil {
		return err
	}
	n, _, err := s.socket.WriteMsgUnix(s.pending, rights, nil)
	if err == nil && n < len(s.pending) {
		_, err = s.socket.Write(s.pending[n:])
	}
	return err
}

// ErrEnded is what Receive returns if the other end went away without a word.
var ErrEnded = errors.New("the sandbox ended before it answered")

// Receive reads one value into a zero value, or drops it if value is nil. Once
// the handler has returned, a client gets the handler's error, or io.EOF.
func (s *Stream) Receive(value any) error {
	h, err := s.receiveHeader()
	switch {
	case err != nil:
		return err
	case h.End && h.Cause == "":
		return io.EOF
	case h.End:
		return &fault.Error{Cause: h.Cause, Remedy: h.Remedy, Code: h.Code}
	case h.HasValue:
		return s.decoder.Decode(value)
	}
	return nil
}

func (s *Stream) receiveHeader() (header, error) {
	if next := s.next; next != nil {
		s.next = nil
		return *next, nil
	}
	var h header
	if s.decoder.Decode(&h) != nil {
		return h, ErrEnded
	}
	return h, nil
}

// Files hands over the files that have come with the values received so far.
func (s *Stream) Files() []*os.File {
	files := s.arrived
	s.arrived = nil
	return files
}

// Close ends the exchange, and wakes a blocked Receive or Send.
func (s *Stream) Close() error { return s.socket.Close() }
