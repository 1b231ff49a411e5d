//go:build linux

package link

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/yamux"

	"paddock/internal/plan"
	"paddock/internal/wire"
)

const patience = time.Minute

// scripted is a machine whose guest the test plays.
type scripted struct {
	ours   net.Conn
	guest  *yamux.Session
	halted chan struct{}
}

func (s *scripted) Boot(plan.Layout) (io.ReadWriteCloser, []byte, error) { return s.ours, nil, nil }
func (s *scripted) Halt()                                                { close(s.halted) }
func (s *scripted) Explain(lost error) error                             { return lost }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newScripted has serve answer each of the host's calls.
func newScripted(t *testing.T, serve func(*yamux.Stream, call)) (*Host, *scripted) {
	t.Helper()
	ours, theirs := net.Pipe()
	session, err := yamux.Server(theirs, sessionConfig())
	check(t, err)
	s := &scripted{ours: ours, guest: session, halted: make(chan struct{})}
	go func() {
		for {
			stream, err := session.AcceptStream()
			var c call
			if err != nil || receiveInward(stream, &c) != nil {
				return
			}
			go serve(stream, c)
		}
	}()
	h := NewHost(s, plan.Features{})
	t.Cleanup(func() { h.Release() })
	return h, s
}

func agree(stream *yamux.Stream, _ call) { finish(stream, answer{}, nil) }

func TestABadAnswerFailsTheStart(t *testing.T) {
	for name, serve := range map[string]func(*yamux.Stream, call){
		"the guest dies":    func(s *yamux.Stream, _ call) { _ = s.Session().Close() },
		"it is not JSON":    func(s *yamux.Stream, _ call) { _ = writeFrame(s, kindMessage, []byte("{")) },
		"it is not a reply": func(s *yamux.Stream, _ call) { _ = writeFrame(s, kindData, []byte("{}")) },
		"it claims 4 GiB":   func(s *yamux.Stream, _ call) { _, _ = s.Write([]byte{byte(kindMessage), 255, 255, 255, 255}) },
	} {
		t.Run(name, func(t *testing.T) {
			h, machine := newScripted(t, serve)
			if err := h.Build(plan.Layout{}); err == nil || errors.Is(err, ErrSilent) || !within(patience, machine.halted) {
				t.Errorf("Build returned %v", err)
			}
		})
	}
}

func TestASilentGuestIsHalted(t *testing.T) {
	h, machine := newScripted(t, func(*yamux.Stream, call) {})
	h.Patience = 20 * time.Millisecond
	if err := h.Build(plan.Layout{}); !errors.Is(err, ErrSilent) || !within(patience, machine.halted) || !within(patience, h.Done()) {
		t.Errorf("Build returned %v", err)
	}
}

func TestAGuestsErrorIsEscaped(t *testing.T) {
	h, _ := newScripted(t, func(s *yamux.Stream, _ call) {
		finish(s, answer{}, errors.Join(errors.New("\x1b[2J"), syscall.EADDRINUSE))
	})
	if err := h.Build(plan.Layout{}); !errors.Is(err, syscall.EADDRINUSE) || strings.Contains(err.Error(), "\x1b") {
		t.Errorf("Build returned %q", err)
	}
}

func TestTooManyStreamsEndTheLink(t *testing.T) {
	h, machine := newScripted(t, agree)
	h.mostStreams = 8
	check(t, h.Build(plan.Layout{}))
	for range 2 * h.mostStreams {
		if _, err := machine.guest.OpenStream(); err != nil {
			break
		}
	}
	if !within(patience, h.Done()) {
		t.Error("the link is still up")
	}
}

func TestAReportThatCannotBeIsNotPassedOn(t *testing.T) {
	for name, test := range map[string]struct {
		report wire.Report
		passed bool
	}{
		"an exit":                      {wire.Report{State: wire.Exited, Status: 3 << 8}, true},
		"an exit that is a stop":       {wire.Report{State: wire.Exited, Status: 0x137f}, false},
		"a terminal that nobody asked": {wire.Report{State: wire.Started}, false},
		"an unknown state":             {wire.Report{State: 99}, false},
	} {
		t.Run(name, func(t *testing.T) {
			h, _ := newScripted(t, func(s *yamux.Stream, c call) {
				if c.Op == opCommand {
					_ = sendOutward(s, test.report)
				} else {
					agree(s, c)
				}
			})
			check(t, h.Build(plan.Layout{}))
			socket, err := h.Channel()
			check(t, err)
			channel, err := wire.HostEnd(socket)
			check(t, err)
			defer channel.Close()
			null, err := os.Open(os.DevNull)
			check(t, err)
			defer null.Close()
			check(t, channel.Send(wire.Command{Argv: []string{"true"}}, null, null, null))
			var got wire.Report
			if _, err := channel.Receive(&got); (err == nil && got == test.report) != test.passed {
				t.Errorf("got %+v, %v", got, err)
			}
		})
	}
}

// connected returns the two ends of a connection to the gateway.
func connected(t *testing.T) (inside *conn, outside net.Conn) {
	t.Helper()
	h, machine := newScripted(t, agree)
	check(t, h.Build(plan.Layout{}))
	stream, err := machine.guest.OpenStream()
	check(t, err)
	check(t, sendOutward(stream, arrival{To: netip.MustParseAddrPort("203.0.113.1:443")}))
	outside, err = h.gateway.Accept()
	check(t, err)
	if got := outside.LocalAddr().String(); got != "203.0.113.1:443" {
		t.Fatalf("the connection was meant for %s", got)
	}
	return newConn(stream, nil), outside
}

func TestAConnectionCanBeHalfClosed(t *testing.T) {
	inside, outside := connected(t)
	sent := bytes.Repeat([]byte("0123456789"), 100_000)
	go func() {
		_, _ = inside.Write(sent)
		_ = inside.CloseWrite()
	}()
	go func() {
		all, _ := io.ReadAll(outside)
		_, _ = outside.Write(all)
		_ = outside.Close()
	}()
	if got, err := io.ReadAll(inside); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("%d of %d bytes came back: %v", len(got), len(sent), err)
	}
}

func TestAResetIsNotAnEnd(t *testing.T) {
	inside, outside := connected(t)
	_, err := outside.Write([]byte("part"))
	check(t, err)
	reset(outside)
	if got, err := io.ReadAll(inside); string(got) != "part" || !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestWritesFailOnceThePeerHasClosed(t *testing.T) {
	inside, outside := connected(t)
	check(t, outside.Close())
	_, err := io.ReadAll(inside)
	check(t, err)
	for deadline := time.Now().Add(patience); err == nil && time.Now().Before(deadline); {
		_, err = inside.Write(make([]byte, maxData))
	}
	if !errors.Is(err, syscall.EPIPE) {
		t.Errorf("the writes ended with %v", err)
	}
}

func TestReadingGoesOnAfterADeadline(t *testing.T) {
	inside, outside := connected(t)
	check(t, outside.SetReadDeadline(time.Unix(1, 0)))
	if _, err := outside.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("Read returned %v", err)
	}
	check(t, outside.SetReadDeadline(time.Time{}))
	_, err := inside.Write([]byte("late"))
	check(t, errors.Join(err, inside.Close()))
	if got, err := io.ReadAll(outside); string(got) != "late" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}
