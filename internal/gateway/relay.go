package gateway

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"paddock/internal/fault"
)

const (
	chunkSize = 64 << 10
	// spliceFor is how long a stream keeps its pipe before it must show again that it is busy.
	spliceFor = time.Second
)

var (
	chunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}
	// splicing bounds the pipes in use. Each takes 1 MiB of the user's allowance,
	// past which the kernel gives all of their programs tiny pipes.
	splicing = make(chan struct{}, 4)
)

// relay carries both directions until both have ended. send carries the
// bytes of client, the end inside. An end is passed on as an end, and a failure as a reset, so
// that a cut download never looks whole.
func (g *Gateway) relay(ctx context.Context, client, server net.Conn, send func() error) {
	abort := func() {
		reset(client)
		reset(server)
	}
	defer context.AfterFunc(ctx, abort)()
	var sending sync.WaitGroup
	var stopWaiting func() bool
	sending.Go(func() {
		// Once all is sent, a sandbox that has ended need not wait for the server.
		defer func() { stopWaiting = context.AfterFunc(g.closing, func() { _ = server.Close() }) }()
		defer fault.Contain(g.config.Panicked)
		switch err := send(); {
		case err == nil:
			closeWrite(server)
		case !errors.As(err, new(writeError)):
			abort()
		}
		// A server that stopped reading may have said why, which is still to be passed on.
	})
	if err := pump(client, server); err != nil {
		abort()
	} else {
		closeWrite(client)
	}
	sending.Wait()
	stopWaiting()
}

// writeError is a failure of the side that was written to.
type writeError struct{ error }

func (e writeError) Unwrap() error { return e.error }

// sink marks the errors of its writer.
type sink struct{ io.Writer }

func (s sink) Write(p []byte) (int, error) {
	n, err := s.Writer.Write(p)
	if err != nil {
		return n, writeError{err}
	}
	return n, nil
}

// pump copies src to its end. An idle TCP stream holds no buffer, and a busy
// one is spliced, so that its bytes stay in the kernel.
func pump(dst io.Writer, src io.Reader) error {
	stream, ok := src.(*net.TCPConn)
	if !ok {
		_, err := io.Copy(sink{dst}, src)
		return err
	}
	raw, err := stream.SyscallConn()
	if err != nil {
		return err
	}
	for {
		n, err := passChunk(sink{dst}, raw)
		if n == 0 || err != nil {
			return err
		}
		if out, ok := dst.(*net.TCPConn); ok && n == chunkSize && take(splicing) {
			_ = stream.SetReadDeadline(time.Now().Add(spliceFor))
			_, err = out.ReadFrom(stream)
			_ = stream.SetReadDeadline(time.Time{})
			<-splicing
			if errors.Is(err, syscall.EPIPE) {
				return writeError{err}
			}
			if !errors.Is(err, os.ErrDeadlineExceeded) {
				return err
			}
		}
	}
}

// passChunk waits for bytes and passes them on. It returns zero at the end.
func passChunk(dst io.Writer, src syscall.RawConn) (n int, err error) {
	var chunk *[chunkSize]byte
	if waitErr := src.Read(func(fd uintptr) bool {
		chunk, _ = chunks.Get().(*[chunkSize]byte)
		for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
			n, err = syscall.Read(int(fd), chunk[:])
		}
		if errors.Is(err, syscall.EAGAIN) {
			chunks.Put(chunk)
			return false
		}
		return true
	}); waitErr != nil {
		return 0, waitErr
	}
	defer chunks.Put(chunk)
	if n <= 0 {
		return 0, err
	}
	return dst.Write(chunk[:n])
}

func closeWrite(conn net.Conn) {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	} else {
		_ = conn.Close()
	}
}

// reset closes conn so that its peer sees an error, not an end.
func reset(conn net.Conn) {
	if stream, ok := conn.(interface{ SetLinger(int) error }); ok {
		_ = stream.SetLinger(0)
	}
	_ = conn.Close()
}

// primed is a connection of which some bytes were read already.
type primed struct {
	*net.TCPConn
	unread io.Reader
}

func (p primed) Read(b []byte) (int, error) { return p.unread.Read(b) }

// WriteTo hides the connection's own, which would skip those bytes.
func (p primed) WriteTo(w io.Writer) (int64, error) { return io.Copy(w, p.unread) }
