package control

import (
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"paddock/internal/fault"
)

// acceptPause is the wait after a failed accept, as when descriptors run out.
const acceptPause = 100 * time.Millisecond

// Handler serves one exchange. Its first Receive reads the request, and its
// error reaches the client with cause, remedy and exit code.
type Handler func(*Stream) error

// Answer makes a Handler of a function from request to reply; see Record.Call.
func Answer[Request, Reply any](answer func(Request) (Reply, error)) Handler {
	return func(s *Stream) error {
		var request Request
		if err := s.Receive(&request); err != nil {
			return err
		}
		reply, err := answer(request)
		if err != nil {
			return err
		}
		return s.Send(reply)
	}
}

// Server is a supervisor's end of the socket. Its zero value is ready.
type Server struct {
	mu       sync.Mutex
	handlers map[string]Handler
	listener *net.UnixListener
	active   sync.WaitGroup
}

// Handle has handler serve op, in a goroutine for each client.
func (s *Server) Handle(op string, handler Handler) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.handlers == nil {
		s.handlers = map[string]Handler{}
	}
	s.handlers[op] = handler
}

// Serve listens under claim's name, and lets others see the sandbox.
func (s *Server) Serve(claim *Claim) error {
	err := remove(claim.path(socketSuffix))
	if err == nil {
		err = claim.atSocket(func(address *net.UnixAddr) (err error) {
			s.listener, err = net.ListenUnix("unix", address)
			return err
		})
	}
	if err == nil {
		s.listener.SetUnlinkOnClose(false)
		s.active.Go(s.accept)
		err = claim.publish()
	}
	if err != nil {
		return fault.Wrap(err, "cannot make the sandbox's control socket in "+claim.runDir,
			"set XDG_STATE_HOME to a folder on a local disk that has room")
	}
	return nil
}

func (s *Server) accept() {
	for {
		socket, err := s.listener.AcceptUnix()
		switch {
		case err == nil:
			s.active.Go(func() { s.serve(socket) })
		case errors.Is(err, net.ErrClosed):
			return
		default:
			time.Sleep(acceptPause)
		}
	}
}

func (s *Server) serve(socket *net.UnixConn) {
	stream := newStream(socket)
	defer stream.Close()
	// Nothing is read from a stranger: the codec is not made for hostile input.
	if _, _, err := peer(socket); err != nil {
		return
	}
	first, err := stream.receiveHeader()
	if err != nil {
		return
	}
	stream.next, stream.encoder.SameBuild = &first, stream.decoder.SameBuild()
	s.mu.Lock()
	handler := s.handlers[first.Op]
	s.mu.Unlock()
	if handler == nil {
		err = fault.New(fmt.Sprintf("the sandbox does not know the request %q", first.Op), "start it again with this version of paddock")
	} else {
		err = handler(stream)
	}
	end := header{End: true}
	if err != nil {
		end.Cause, end.Remedy, end.Code = err.Error(), fault.Remedy(err), fault.Code(err)
	}
	_ = stream.send(end, nil, nil) // the client may have left
}

// Stop takes no more clients.
func (s *Server) Stop() error {
	if s.listener == nil {
		return nil
	}
	return s.listener.Close()
}

// Wait gives the handlers that are still at work after Stop some time to finish.
func (s *Server) Wait(patience time.Duration) {
	done := make(chan struct{})
	go func() {
		s.active.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(patience):
	}
}
