//go:build linux

package link

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/netns"
	"paddock/internal/wire"
)

const acceptPause = 50 * time.Millisecond

type deadliner interface{ SetDeadline(time.Time) error }

// startNetwork has the kernel redirect every connection where this process may
// ask for that, and otherwise gives each name an address on the loopback.
func (s *server) startNetwork() error {
	if !mayConfigureNetwork() {
		return s.startAliases()
	}
	redirected, files, err := netns.Configure()
	if err != nil || !redirected {
		// Loopback is up by now, if it can be brought up.
		wire.CloseAll(files)
		return s.startAliases()
	}
	if len(files)%2 == 1 { // nothing here hears knocks
		_ = files[len(files)-1].Close()
		files = files[:len(files)-1]
	}
	sockets, err := netns.Open(files)
	for _, l := range sockets.Streams {
		s.carryAll(l, func(c net.Conn) (arrival, error) {
			to, err := netns.Destination(c.(*net.TCPConn))
			return arrival{To: to}, err
		})
	}
	for _, queries := range sockets.Queries {
		go s.serveQueries(queries)
	}
	return err
}

func mayConfigureNetwork() bool {
	var held [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &held[0])
	return err == nil && held[0].Effective&(1<<unix.CAP_NET_ADMIN) != 0
}

// carryAll carries a listener's connections to the host, until it is closed. Once
// its deadline passes, only those that are waiting are. It returns at once.
func (s *server) carryAll(l net.Listener, describe func(net.Conn) (arrival, error)) {
	accepting := make(chan struct{})
	s.listeners.Store(l, accepting)
	go func() {
		defer close(accepting)
		defer s.listeners.Delete(l)
		for last := false; !last || netns.HasWaiting(l.(syscall.Conn)); {
			inside, err := l.Accept()
			switch {
			case errors.Is(err, os.ErrDeadlineExceeded) && !last:
				last = true
				_ = l.(deadliner).SetDeadline(time.Now().Add(killPatience))
			case errors.Is(err, net.ErrClosed) || err != nil && last:
				return
			case err != nil:
				time.Sleep(acceptPause) // out of descriptors, until some connection ends
			default:
				go s.carry(inside, describe, s.unsent.add())
			}
		}
	}()
}

func (s *server) carry(inside net.Conn, describe func(net.Conn) (arrival, error), sent func()) {
	defer sent()
	to, err := describe(inside)
	if err != nil {
		reset(inside)
		return
	}
	if s.through(to, func(outside *conn) { splice(inside, outside, sent) }) != nil {
		reset(inside)
	}
}

// through calls use with a new connection to the host.
func (s *server) through(to arrival, use func(*conn)) error {
	select {
	case s.places <- struct{}{}:
		defer func() { <-s.places }()
	default:
		return errors.New("too many connections are open")
	}
	stream, err := s.session.OpenStream()
	if err != nil {
		return err
	}
	outside := newConn(stream, nil)
	defer outside.Close()
	if err := sendOutward(stream, to); err != nil {
		return err
	}
	use(outside)
	return nil
}

// splice carries both directions until both have ended: an end as an end, and a
// failure as a reset. It calls sent when all from inside has gone.
func splice(inside net.Conn, outside *conn, sent func()) {
	abort := func() {
		reset(inside)
		reset(outside)
	}
	sending := finished(func() {
		defer sent()
		// A host that stopped reading may have said why, which is still to be passed on.
		if readErr, writeErr := pump(outside, inside); readErr != nil {
			abort()
		} else if writeErr == nil {
			_ = outside.CloseWrite()
		}
	})
	if readErr, writeErr := pump(inside, outside); readErr != nil {
		abort()
	} else if half, ok := inside.(interface{ CloseWrite() error }); ok && writeErr == nil {
		_ = half.CloseWrite()
	} else {
		// What it wrote before it went away still counts.
		go io.Copy(io.Discard, outside) //nolint:errcheck // it is dropped
		<-sending
		abort()
	}
	<-sending
	_, _ = inside.Close(), outside.Close()
}

func pump(dst io.Writer, src io.Reader) (readErr, writeErr error) {
	// Most connections are idle or small; a busy one earns the large buffer.
	for buffer := make([]byte, 4<<10); ; {
		n, err := src.Read(buffer)
		if n > 0 {
			if _, err := dst.Write(buffer[:n]); err != nil {
				return nil, err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil, nil
		}
		if err != nil {
			return err, nil
		}
		if n == len(buffer) && n < maxData {
			buffer = make([]byte, maxData)
		}
	}
}
