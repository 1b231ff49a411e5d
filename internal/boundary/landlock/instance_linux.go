package landlock

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/boundary"
	"paddock/internal/boundary/inplace"
	"paddock/internal/boundary/landlock/files"
	"paddock/internal/boundary/landlock/scoped"
	"paddock/internal/boundary/landlock/sockets"
	"paddock/internal/boundary/native/spawn"
	"paddock/internal/fault"
	"paddock/internal/kernel"
	"paddock/internal/plan"
	"paddock/internal/wire"
)

const (
	// killPatience is how long the guest has to end all commands before it is killed with them.
	killPatience = 2 * time.Second
	dialPatience = 10 * time.Second
)

type instance struct {
	space   *inplace.Space
	channel *wire.Conn
	carried *carried
	notef   func(format string, args ...any)

	process *spawn.Child
	calling sync.Mutex
	// latest waits for the answer to the latest request.
	latest func() error
}

// Launch implements boundary.Boundary.
func (w wall) Launch() (boundary.Instance, error) {
	if err := spawn.KeepFilesOut(); err != nil {
		return nil, fault.Wrap(err, "cannot close the descriptors that paddock was given", "in a container, use a seccomp profile that knows close_range")
	}
	in := &instance{notef: w.notef, process: scoped.Ahead()}
	if in.process == nil {
		in.process = scoped.Start(func(f func()) { kernel.OnOwnThread(f) })
	}
	socket, err := in.process.Socket()
	if err == nil {
		in.channel, err = wire.HostEndOfChild(socket)
	}
	if err != nil {
		return nil, fault.Wrap(err, "cannot start the sandbox's first process", "run `paddock doctor`")
	}
	// A guest whose channel closes ends.
	if in.space, err = inplace.NewSpace(w.env); err != nil {
		_ = in.channel.Close()
		return nil, fault.Wrap(err, "cannot make a folder for the sandbox's home and /tmp", "make "+w.env.Tilde(w.env.StateDir())+" writable")
	}
	ours, err := wire.Offer(func(theirs *os.File) error {
		return in.tell(request{Request: wire.Request{Path: in.space.Dir}}, in.space.Lock, theirs)
	})
	var news *wire.Conn
	if err == nil {
		news, err = wire.HostEnd(ours)
	}
	if err != nil {
		return nil, errors.Join(err, in.channel.Close(), in.space.Remove())
	}
	in.carried = newCarried(news)
	return in, nil
}

// guestError is a failure that the guest reported.
type guestError struct{ unsafe reply }

func (e guestError) Error() string { return fault.Escape(e.unsafe.Error) }

func (e guestError) Is(target error) bool {
	errno := syscall.Errno(e.unsafe.Errno)
	return errno != 0 && errors.Is(errno, target)
}

func guestLost(err error) error {
	return fault.Wrap(err, "the sandbox ended unexpectedly", "see whether something killed it, such as a lack of memory")
}

func (in *instance) call(r request) (reply, []*os.File, error) { return in.queue(r)() }

// queue sends a request, and returns what waits for its answer. The guest takes
// requests in order, so more can be sent meanwhile.
func (in *instance) queue(r request) func() (reply, []*os.File, error) {
	in.calling.Lock()
	defer in.calling.Unlock()
	if err := in.tell(r); err != nil {
		return func() (reply, []*os.File, error) { return reply{}, nil, err }
	}
	earlier := in.latest
	var answer reply
	var files []*os.File
	in.latest = sync.OnceValue(func() (err error) {
		if earlier != nil {
			_ = earlier() // which is its own caller's
		}
		answer, files, err = in.receive()
		return err
	})
	wait := in.latest
	return func() (reply, []*os.File, error) {
		err := wait()
		return answer, files, err
	}
}

// tell sends a request, and waits for no answer.
func (in *instance) tell(r request, give ...*os.File) error {
	if err := in.channel.Send(r, give...); err != nil {
		return guestLost(err)
	}
	return nil
}

func (in *instance) receive() (answer reply, files []*os.File, err error) {
	files, err = in.channel.Receive(&answer)
	switch {
	case err != nil:
		return reply{}, nil, guestLost(err)
	case answer.Error != "":
		wire.CloseAll(files)
		return reply{}, nil, guestError{answer}
	}
	return answer, files, nil
}

func (in *instance) do(r request) (reply, error) {
	answer, files, err := in.call(r)
	wire.CloseAll(files)
	return answer, err
}

func (in *instance) fetch(r request) (*os.File, error) {
	_, files, err := in.call(r)
	if err != nil {
		return nil, err
	}
	if len(files) != 1 {
		wire.CloseAll(files)
		return nil, errors.New("the sandbox's answer lacks its descriptor")
	}
	return files[0], nil
}

func ask(op wire.Op) request { return request{Request: wire.Request{Op: op}} }

func (in *instance) Network() (boundary.Network, error) {
	return boundary.Network{Redirected: true, Carried: in.carried, OnKnock: in.carried.onKnock}, nil
}

func (in *instance) Build(layout plan.Layout) error { return in.QueueBuild(layout)() }

// QueueBuild implements boundary.Queue.
func (in *instance) QueueBuild(layout plan.Layout) func() error {
	r := ask(wire.OpBuild)
	r.Layout = layout
	if files.GrantsDevice(layout.Steps) {
		in.notef("in the landlock boundary, a granted device leaves open the ioctls of rare file systems, which may change a read-only file there")
	}
	wait := in.queue(r)
	return func() error {
		_, given, err := wait()
		if wire.CloseAll(given); errors.Is(err, unix.EBUSY) {
			return fault.Wrap(err, "another program already answers this process's system calls, as an outer sandbox does", outerRemedy)
		}
		return err
	}
}

func (in *instance) Mount(steps []plan.Step) error {
	r := ask(wire.OpMount)
	r.Layout.Steps = steps
	_, err := in.do(r)
	return err
}

func (in *instance) Unmount(target string) error {
	_, err := in.do(request{Request: wire.Request{Op: wire.OpUnmount, Path: target}})
	return err
}

func (in *instance) OpenDir(path string) (*os.File, error) {
	return in.fetch(request{Request: wire.Request{Op: wire.OpOpenDir, Path: path}})
}

// OpenUsed implements boundary.Sparing.
func (in *instance) OpenUsed(path string) (*os.File, error) {
	return in.fetch(request{Request: wire.Request{Op: wire.OpOpenDir, Path: path}, IfUsed: true})
}

func (in *instance) Listen(network, address string) (net.Listener, error) {
	socket, err := in.fetch(request{Request: wire.Request{Op: wire.OpListen, Network: network, Path: address}})
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	return net.FileListener(socket)
}

func (in *instance) Dial(port int) (net.Conn, error) {
	r := ask(wire.OpSocket)
	r.Port = port
	answer, err := in.do(r)
	if err != nil {
		return nil, err
	}
	if len(answer.Ports) == 0 {
		return nil, os.NewSyscallError("connect", unix.ECONNREFUSED)
	}
	addr := sockets.Loopback()
	if answer.Six {
		addr = netip.IPv6Loopback()
	}
	return net.DialTimeout("tcp", netip.AddrPortFrom(addr, uint16(answer.Ports[0])).String(), dialPatience)
}

// CatchPorts implements boundary.Far. Every port is caught.
func (*instance) CatchPorts([]int) error { return nil }

// Listening implements boundary.Far.
func (in *instance) Listening() ([]int, error) {
	answer, err := in.do(ask(wire.OpNetwork))
	return answer.Ports, err
}

func (in *instance) Channel() (*os.File, error) {
	return wire.Offer(func(theirs *os.File) error { return in.tell(ask(wire.OpCommand), theirs) })
}

func (in *instance) PID() int { return in.process.PID() }

func (in *instance) Kill() error {
	force := time.AfterFunc(killPatience, in.process.Kill)
	defer force.Stop()
	if _, err := in.do(ask(wire.OpKill)); err != nil {
		in.process.Kill()
		<-in.Done()
	}
	in.carried.drain()
	return nil
}

// Release leaves the sandbox's own files to the guest, which removes them as soon
// as its channel closes. If it is killed first, a later start does.
func (in *instance) Release(files ...*os.File) {
	defer wire.CloseAll(files)
	if in.tell(ask(wire.OpHold), files...) != nil {
		_ = in.space.Remove() // a later start tries again
	}
	_, _, _ = in.space.Lock.Close(), in.channel.Close(), in.carried.Close()
}

func (in *instance) Done() <-chan struct{} { return in.process.Done() }
