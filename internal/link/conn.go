package link

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/yamux"
)

// conn is a stream that behaves as TCP does: it can be half closed, and its
// peer can tell an end from a reset. yamux alone has only the one Close.
type conn struct {
	stream *yamux.Stream
	local  net.Addr

	reading sync.Mutex
	// header has the first filled bytes of the next frame; left is what remains of this one.
	header       [headerSize]byte
	filled, left int
	readErr      error

	writing sync.Mutex
	// writeErr is set once the data has been ended, or a frame was cut short.
	writeErr error

	closed, abort atomic.Bool
	// gone is closed if the peer closes after its end of data.
	gone chan struct{}
}

func newConn(stream *yamux.Stream, local net.Addr) *conn {
	return &conn{stream: stream, local: local, gone: make(chan struct{})}
}

func (c *conn) Read(p []byte) (int, error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	for c.left == 0 && c.readErr == nil && !c.closed.Load() {
		n, err := c.stream.Read(c.header[c.filled:])
		if c.filled += n; err != nil {
			return 0, c.translate(err)
		}
		if c.filled == headerSize {
			c.beginFrame()
		}
	}
	switch {
	case c.closed.Load():
		return 0, net.ErrClosed
	case c.readErr != nil:
		return 0, c.readErr
	}
	n, err := c.stream.Read(p[:min(len(p), c.left)])
	c.left -= n
	return n, c.translate(err)
}

func (c *conn) beginFrame() {
	c.filled = 0
	switch size := binary.BigEndian.Uint32(c.header[1:]); {
	case kind(c.header[0]) == kindData && size <= maxData:
		c.left = int(size)
	case kind(c.header[0]) == kindEnd:
		c.readErr = io.EOF
		_ = c.stream.SetReadDeadline(time.Time{})
		go c.awaitClose()
	default:
		c.readErr = syscall.ECONNRESET
	}
}

// awaitClose lets writes fail once nobody reads them.
func (c *conn) awaitClose() {
	for {
		if _, err := io.Copy(io.Discard, c.stream); !errors.Is(err, yamux.ErrTimeout) || c.closed.Load() {
			close(c.gone)
			return
		}
		_ = c.stream.SetReadDeadline(time.Time{})
	}
}

func (c *conn) translate(err error) error {
	switch {
	case err == nil:
		return nil
	case c.closed.Load():
		return net.ErrClosed
	case errors.Is(err, yamux.ErrTimeout):
		return os.ErrDeadlineExceeded
	}
	return syscall.ECONNRESET
}

func (c *conn) Write(p []byte) (written int, err error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	for written < len(p) {
		select {
		case <-c.gone:
			return written, syscall.EPIPE
		default:
		}
		size := min(len(p)-written, maxData)
		if err := c.send(kindData, p[written:written+size]); err != nil {
			return written, err
		}
		written += size
	}
	return written, nil
}

func (c *conn) send(k kind, payload []byte) error {
	switch {
	case c.closed.Load():
		return net.ErrClosed
	case c.writeErr == nil:
		c.writeErr = c.translate(writeFrame(c.stream, k, payload))
	}
	return c.writeErr
}

// CloseWrite ends the data, and leaves the other direction open.
func (c *conn) CloseWrite() error {
	c.writing.Lock()
	defer c.writing.Unlock()
	err := c.send(kindEnd, nil)
	c.writeErr = syscall.EPIPE
	return err
}

// SetLinger with zero makes Close a reset.
func (c *conn) SetLinger(seconds int) error {
	c.abort.Store(seconds == 0)
	return nil
}

// Close never waits for the peer.
func (c *conn) Close() error {
	if c.closed.Swap(true) {
		return nil
	}
	abort := c.abort.Load()
	_ = c.stream.SetDeadline(time.Unix(1, 0))
	go func() {
		c.reading.Lock()
		defer c.reading.Unlock()
		c.writing.Lock()
		defer c.writing.Unlock()
		_ = c.stream.SetDeadline(time.Time{})
		// Reading goes on first: the peer may be closing in just the same way.
		go io.Copy(io.Discard, c.stream) //nolint:errcheck // it is dropped
		if !abort && c.writeErr == nil {
			_ = writeFrame(c.stream, kindEnd, nil)
		}
		_ = c.stream.Close()
	}()
	return nil
}

// LocalAddr is where the other end had connected to.
func (c *conn) LocalAddr() net.Addr  { return c.local }
func (c *conn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }

func (c *conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

func (c *conn) SetReadDeadline(t time.Time) error {
	if c.closed.Load() {
		return net.ErrClosed
	}
	return c.stream.SetReadDeadline(t)
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	if c.closed.Load() {
		return net.ErrClosed
	}
	return c.stream.SetWriteDeadline(t)
}
