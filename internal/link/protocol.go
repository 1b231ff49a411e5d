// Package link joins a sandbox's supervisor to a guest over one byte stream, for
// boundaries that cannot hand descriptors across: a container, gVisor, a virtual
// machine, a pod.
//
// The stream is multiplexed. The host opens a stream for each call, and the guest
// one for each connection that leaves the sandbox. The guest is presumed hostile:
// it sends only frames of bounded size, on a bounded number of streams, and the
// host's every wait for an answer ends. It can lie about its own commands and
// about where a connection was going, which gains it nothing: the gateway judges
// what it is told, and dials only that.
package link

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"time"

	"github.com/hashicorp/yamux"

	"paddock/internal/plan"
	"paddock/internal/wire"
)

// version changes with the protocol. A guest may be another copy of paddock.
const version = 1

const (
	// maxData bounds all that a guest sends in one frame, and maxCall a host's call.
	maxData = 64 << 10
	maxCall = 256 << 20
	// maxCarried bounds a guest's connections, and maxStreams what the host holds
	// for it, each with a window of 256 KiB.
	maxCarried = 2048
	maxStreams = 4096
	headerSize = 5
)

// kind is the first byte of a frame; the length follows it.
type kind byte

const (
	// kindMessage is gob from the host, and JSON from the guest.
	kindMessage kind = iota + 1
	kindData
	// kindEnd is an orderly end of data. A stream that closes without it was reset.
	kindEnd
	// kindMark follows all that a command had written when it exited.
	kindMark
	// kindTerminal holds a packet of a far terminal; see wire.PacketData.
	kindTerminal
)

type op int

const (
	opBuild op = iota + 1
	opPing
	// opHold names a stream for the opCommand that follows it, and has no answer.
	opHold
	opCommand
	opListen
	opDial
	opPorts
	opListening
	opKill
	opGauge
)

// call is the first frame on each of the host's streams.
type call struct {
	Op      op
	Version int

	Layout   plan.Layout
	Features plan.Features
	Setup    []byte

	Command wire.Command
	// Streams are the held streams for stdin, stdout, stderr and the terminal.
	// Zero is the null device, unless the terminal stands there.
	Streams [4]uint32

	Network, Address string
	Ports            []int

	Gauge string
}

// terminalStream is the terminal's place in call.Streams.
const terminalStream = 3

// answer is the guest's reply to a call. Its text is hostile.
type answer struct {
	Error string `json:",omitempty"`
	Errno int    `json:",omitempty"`
	Ports []int  `json:",omitempty"`

	Figures []int64 `json:",omitempty"`
}

// arrival is the first frame on each of the guest's streams.
type arrival struct {
	// Listener is the stream of the opListen, or zero for the gateway.
	Listener uint32
	To       netip.AddrPort
}

func sessionConfig() *yamux.Config {
	config := yamux.DefaultConfig()
	// The clock must end nothing: Ctrl-Z may stop the host for days, and a
	// connection may stay half closed as long.
	config.EnableKeepAlive, config.StreamOpenTimeout, config.StreamCloseTimeout = false, 0, 0
	config.ConnectionWriteTimeout = 100 * 365 * 24 * time.Hour
	config.LogOutput = io.Discard
	return config
}

// writeFrame makes one Write, so frames of several goroutines do not mix.
func writeFrame(w io.Writer, k kind, payload []byte) error {
	frame := make([]byte, headerSize, headerSize+len(payload))
	frame[0] = byte(k)
	binary.BigEndian.PutUint32(frame[1:], uint32(len(payload)))
	_, err := w.Write(append(frame, payload...))
	return err
}

func readFrame(r io.Reader, limit uint32) (kind, []byte, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return 0, nil, err
	}
	size := binary.BigEndian.Uint32(header[1:])
	if size > limit {
		return 0, nil, fmt.Errorf("a frame of %d bytes is too large", size)
	}
	payload := make([]byte, size)
	_, err := io.ReadFull(r, payload)
	return kind(header[0]), payload, err
}

func readMessage(r io.Reader, limit uint32) ([]byte, error) {
	k, payload, err := readFrame(r, limit)
	if err == nil && k != kindMessage {
		err = errors.New("a frame is not the message that was due")
	}
	return payload, err
}

// sendInward uses gob, which carries names that are not UTF-8.
func sendInward(w io.Writer, message any) error {
	var payload bytes.Buffer
	if err := gob.NewEncoder(&payload).Encode(message); err != nil {
		return err
	}
	return writeFrame(w, kindMessage, payload.Bytes())
}

func receiveInward(r io.Reader, message any) error {
	payload, err := readMessage(r, maxCall)
	if err != nil {
		return err
	}
	return gob.NewDecoder(bytes.NewReader(payload)).Decode(message)
}

// sendOutward uses JSON, because gob is not made for hostile input.
func sendOutward(w io.Writer, message any) error {
	payload, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return writeFrame(w, kindMessage, payload)
}

func receiveOutward(r io.Reader, message any) error {
	payload, err := readMessage(r, maxData)
	if err != nil {
		return err
	}
	return json.Unmarshal(payload, message)
}

// hangUp closes a stream and drops what still arrives, or the peer's writes
// would wait for room for ever. It returns at once.
func hangUp(stream *yamux.Stream) {
	go func() {
		_ = stream.Close()
		_ = stream.SetReadDeadline(time.Time{})
		_, _ = io.Copy(io.Discard, stream)
	}()
}

// Join makes one stream of a reader and a writer, such as two pipes.
func Join(r io.ReadCloser, w io.WriteCloser) io.ReadWriteCloser { return joined{r, w} }

type joined struct {
	io.ReadCloser
	io.WriteCloser
}

func (j joined) Close() error { return errors.Join(j.WriteCloser.Close(), j.ReadCloser.Close()) }

// within waits for done, and reports whether it came in time. It counts ticks,
// so the time for which this process was stopped does not run the wait out.
func within(patience time.Duration, done <-chan struct{}) bool {
	const ticks = 10
	for range ticks {
		select {
		case <-done:
			return true
		case <-time.After(patience / ticks):
		}
	}
	return false
}

// finished runs wait, and returns a channel that is closed after it.
func finished(wait func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		wait()
	}()
	return done
}
