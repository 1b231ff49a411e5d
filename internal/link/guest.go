//go:build linux

package link

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/yamux"

	"paddock/internal/guest"
	"paddock/internal/netns"
	"paddock/internal/plan"
)

// GuestName is the role in which the binary serves a host on its stdin and stdout.
const GuestName = "paddock-link"

const dialPatience = 10 * time.Second

// Guest is the end of a link inside. Its zero value serves a root that is ready.
type Guest struct {
	// Prepare, if set, is called with what Machine.Boot was given and returned.
	// The network is up by then, so it may give up root. An error stops the start.
	Prepare func(layout plan.Layout, setup []byte) error
	// Env, if set, may change each command's environment.
	Env func(env []string) []string
	// Unconfined leaves out Landlock and seccomp, for a kernel that has neither
	// and is itself the wall.
	Unconfined bool
	// SignalResizes sends SIGWINCH, for a kernel whose terminals do not.
	SignalResizes bool
	// Features, if set, replace the host's word, for a kernel that the host does not know.
	Features *plan.Features
	// Gauge, if set, answers Host.Gauge.
	Gauge func(name string) ([]int64, error)
}

// ServeStdio is Serve on this process's stdin and stdout.
func (g Guest) ServeStdio() error { return g.Serve(Join(os.Stdin, os.Stdout)) }

// Serve runs commands for the host at the other end of stream, and ends them all
// when that goes away. The process must be PID 1 or start no other children.
func (g Guest) Serve(stream io.ReadWriteCloser) error {
	runner, err := guest.NewRunner()
	if err != nil {
		return err
	}
	ended := make(chan struct{})
	session, err := yamux.Server(stream, sessionConfig())
	if err != nil {
		return err
	}
	s := &server{Guest: g, runner: runner, session: session, held: map[uint32]*yamux.Stream{}, places: make(chan struct{}, maxCarried)}
	go func() {
		defer close(ended)
		s.accept()
	}()
	select {
	case <-ended:
	case <-session.CloseChan():
	}
	runner.KillAll()
	return nil
}

type server struct {
	Guest
	runner  *guest.Runner
	session *yamux.Session
	// held has the streams that wait for their command. Only accept uses it.
	held map[uint32]*yamux.Stream
	// aliases is nil where the kernel redirects connections.
	aliases *aliases
	// places bounds the connections that are carried at once.
	places chan struct{}
	// unsent counts what the commands have left for the host: output, exits, uploads.
	unsent tally
	// listeners has each net.Listener whose connections are being carried.
	listeners sync.Map
}

// accept reads the calls in order, so a command finds its streams held.
func (s *server) accept() {
	for built := false; ; {
		stream, err := s.session.AcceptStream()
		if err != nil {
			return
		}
		var c call
		switch err := receiveInward(stream, &c); {
		case err != nil:
			finish(stream, answer{}, err)
		case c.Op == opBuild && !built:
			err := s.build(c)
			built = err == nil
			finish(stream, answer{}, err)
		case !built:
			finish(stream, answer{}, errors.New("the sandbox is not built"))
		case c.Op == opHold:
			s.held[stream.StreamID()] = stream
		case c.Op == opCommand:
			go s.runCommand(stream, c.Command, s.take(c.Streams), s.unsent.add())
		default:
			go s.handle(stream, c)
		}
	}
}

func (s *server) take(ids [4]uint32) (streams [4]*yamux.Stream) {
	for i, id := range ids {
		streams[i] = s.held[id]
	}
	for _, id := range ids {
		delete(s.held, id)
	}
	return streams
}

func (s *server) build(c call) error {
	if c.Version != version {
		return fmt.Errorf("the guest speaks version %d of the link and the host version %d; use the same paddock for both", version, c.Version)
	}
	if err := s.startNetwork(); err != nil {
		return err
	}
	if s.Prepare != nil {
		if err := s.Prepare(c.Layout, c.Setup); err != nil {
			return err
		}
	}
	if s.Features != nil {
		c.Features = *s.Features
	}
	return s.runner.Confine(c.Layout.Confinement, c.Features, s.Unconfined)
}

func (s *server) handle(stream *yamux.Stream, c call) {
	switch c.Op {
	case opListen:
		s.listen(stream, c)
	case opDial:
		s.dial(stream, c.Ports[0])
	case opPorts:
		finish(stream, answer{}, s.aliases.catch(c.Ports))
	case opListening:
		ports, err := netns.Listening(os.Getpid())
		finish(stream, answer{Ports: ports[:min(len(ports), maxCarried)]}, err)
	case opKill:
		s.kill()
		finish(stream, answer{}, nil)
	case opGauge:
		s.gauge(stream, c.Gauge)
	case opPing:
		finish(stream, answer{}, nil)
	default:
		finish(stream, answer{}, fmt.Errorf("unknown call %d", c.Op))
	}
}

// kill ends the commands, and gives what they had sent a moment to leave.
func (s *server) kill() {
	s.runner.KillAll()
	// A command may connect, write and exit before it is accepted.
	for l, accepting := range s.listeners.Range {
		_ = l.(deadliner).SetDeadline(time.Now())
		within(killPatience/10, accepting.(chan struct{}))
	}
	within(killPatience/2, s.unsent.none())
}

func (s *server) listen(stream *yamux.Stream, c call) {
	defer hangUp(stream)
	l, err := s.runner.Listen(c.Network, c.Address)
	if respond(stream, answer{}, err); err != nil {
		return
	}
	defer l.Close()
	if _, _, err := readFrame(stream, 0); err == nil {
		s.carryAll(l, func(net.Conn) (arrival, error) { return arrival{Listener: stream.StreamID()}, nil })
		_, _ = io.Copy(io.Discard, stream)
	}
}

func (s *server) dial(stream *yamux.Stream, port int) {
	inside, err := net.DialTimeout("tcp4", "127.0.0.1:"+strconv.Itoa(port), dialPatience)
	if err != nil {
		if other, otherErr := net.DialTimeout("tcp6", "[::1]:"+strconv.Itoa(port), dialPatience); otherErr == nil {
			inside, err = other, nil
		}
	}
	if err != nil {
		finish(stream, answer{}, err)
		return
	}
	sent := s.unsent.add()
	respond(stream, answer{}, nil)
	splice(inside, newConn(stream, nil), sent)
}

func respond(stream *yamux.Stream, reply answer, failure error) {
	if failure != nil {
		errno, _ := errors.AsType[syscall.Errno](failure)
		reply = answer{Error: failure.Error(), Errno: int(errno)}
	}
	_ = sendOutward(stream, reply) // a host that is gone ends the session
}

func finish(stream *yamux.Stream, reply answer, failure error) {
	respond(stream, reply, failure)
	hangUp(stream)
}
