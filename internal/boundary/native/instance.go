//go:build linux

package native

import (
	"errors"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/boundary"
	"paddock/internal/guest"
	"paddock/internal/plan"
	"paddock/internal/wire"
)

const (
	// killPatience is how long the guest has to end all commands before it is
	// killed itself, which ends them too but is slower to wait for.
	killPatience = 2 * time.Second
	dialPatience = 10 * time.Second
)

type instance struct {
	features plan.Features

	// started is closed once process and channel, or failure, are set.
	started chan struct{}
	process *os.Process
	channel *wire.Conn
	failure error

	done    chan struct{}
	calling sync.Mutex
}

// call sends a request and any messages that follow it, and reads the reply.
func (in *instance) call(request wire.Request, give *os.File, more ...any) (wire.Reply, []*os.File, error) {
	<-in.started
	if in.failure != nil {
		return wire.Reply{}, nil, in.failure
	}
	in.calling.Lock()
	defer in.calling.Unlock()
	var files []*os.File
	if give != nil {
		files = append(files, give)
	}
	err := in.channel.Send(request, files...)
	for _, message := range more {
		err = errors.Join(err, in.channel.Send(message))
	}
	if err != nil {
		return wire.Reply{}, nil, guestLost(err)
	}
	return receive(in.channel)
}

func receive(channel *wire.Conn) (wire.Reply, []*os.File, error) {
	var reply wire.Reply
	files, err := channel.Receive(&reply)
	if err != nil {
		return reply, nil, guestLost(err)
	}
	if reply.Error != "" {
		wire.CloseAll(files)
		return reply, nil, explain(reply)
	}
	return reply, files, nil
}

func (in *instance) do(request wire.Request, give *os.File, more ...any) error {
	_, files, err := in.call(request, give, more...)
	wire.CloseAll(files)
	return err
}

func (in *instance) fetch(request wire.Request) (*os.File, error) {
	return onlyFile(in.call(request, nil))
}

func onlyFile(_ wire.Reply, files []*os.File, err error) (*os.File, error) {
	if err != nil {
		return nil, err
	}
	if len(files) != 1 {
		wire.CloseAll(files)
		return nil, errors.New("the sandbox's answer lacks its descriptor")
	}
	return files[0], nil
}

func (in *instance) Network() (boundary.Network, error) {
	reply, files, err := in.call(wire.Request{Op: wire.OpNetwork}, nil)
	return boundary.Network{Redirected: reply.Redirected, Sockets: files}, err
}

func (in *instance) Build(layout plan.Layout) error {
	return in.do(wire.Request{Op: wire.OpBuild}, nil, guest.Build{Layout: layout, Features: in.features})
}

func (in *instance) Unmount(target string) error {
	return in.do(wire.Request{Op: wire.OpUnmount, Path: target}, nil)
}

func (in *instance) OpenDir(path string) (*os.File, error) {
	return in.fetch(wire.Request{Op: wire.OpOpenDir, Path: path})
}

// Observe implements boundary.Observer.
func (in *instance) Observe() (*os.File, error) { return in.fetch(wire.Request{Op: wire.OpObserve}) }

func (in *instance) Listen(network, address string) (net.Listener, error) {
	socket, err := in.fetch(wire.Request{Op: wire.OpListen, Network: network, Path: address})
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	return net.FileListener(socket)
}

func (in *instance) Dial(port int) (net.Conn, error) {
	conn, err := in.connect("tcp4", &unix.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}})
	if err == nil {
		return conn, nil
	}
	if conn, err := in.connect("tcp6", &unix.SockaddrInet6{Port: port, Addr: [16]byte{15: 1}}); err == nil {
		return conn, nil
	}
	return nil, err
}

// connect does the waiting out here, so that a slow server does not hold the guest up.
func (in *instance) connect(network string, address unix.Sockaddr) (net.Conn, error) {
	socket, err := in.fetch(wire.Request{Op: wire.OpSocket, Network: network})
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	fd, patience := int(socket.Fd()), unix.NsecToTimeval(int64(dialPatience))
	if err := unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &patience); err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Connect(fd, address)
	}
	if err != nil && !errors.Is(err, unix.EISCONN) {
		return nil, os.NewSyscallError("connect", err)
	}
	return net.FileConn(socket)
}

func (in *instance) Channel() (*os.File, error) {
	ours, theirs, err := wire.Pair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	if err := in.do(wire.Request{Op: wire.OpCommand}, theirs); err != nil {
		return nil, errors.Join(err, ours.Close())
	}
	return ours, nil
}

func (in *instance) PID() int {
	<-in.started
	if in.failure != nil {
		return 0
	}
	return in.process.Pid
}

func (in *instance) Kill() error {
	<-in.started
	if in.failure != nil {
		return nil //nolint:nilerr // it never started, so nothing is left
	}
	force := time.AfterFunc(killPatience, func() { _ = in.process.Kill() })
	defer force.Stop()
	if in.do(wire.Request{Op: wire.OpKill}, nil) != nil {
		// The first process of a namespace is reaped only after all others.
		_ = in.process.Kill()
		<-in.done
	}
	return nil
}

func (in *instance) Release(files ...*os.File) {
	<-in.started
	if in.failure == nil {
		defer in.channel.Close()
		for _, f := range files {
			_ = in.channel.Send(wire.Request{Op: wire.OpHold}, f) // without a guest the close is just slower
		}
	}
	wire.CloseAll(files)
}

func (in *instance) Done() <-chan struct{} { return in.done }
