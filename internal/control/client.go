package control

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/fault"
	"paddock/internal/kernel"
)

// callPatience bounds the wait for a reply.
const callPatience = time.Minute

// ErrSuspended means that the supervisor is stopped, as by Ctrl-Z, and cannot answer.
var ErrSuspended = errors.New("it is suspended")

// Open begins an exchange with the sandbox's handler for op. request may be nil.
func (r Record) Open(op string, request any) (*Stream, error) { return r.open(op, request, false) }

// Insist is Open for a sandbox that is to be continued if it is suspended.
func (r Record) Insist(op string, request any) (*Stream, error) { return r.open(op, request, true) }

func (r Record) open(op string, request any, insist bool) (*Stream, error) {
	unreachable := "cannot reach sandbox " + r.Name
	if r.Version != Version {
		return nil, fault.New(fmt.Sprintf("sandbox %s has control version %d, and this paddock has %d", r.Name, r.Version, Version),
			"use the paddock that started it, or upgrade this one")
	}
	var socket *net.UnixConn
	err := r.atSocket(func(address *net.UnixAddr) (err error) {
		socket, err = net.DialUnix("unix", nil, address)
		return err
	})
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		err = errno // the address means nothing to the user
	}
	if err != nil {
		return nil, fault.Wrap(err, unreachable, "it may be ending, or on another machine; see `paddock ps`")
	}
	stream := newStream(socket)
	pid, status, err := peer(socket)
	// The name may have passed to another sandbox since its record was read.
	stream.encoder.SameBuild = pid == r.PID && r.Build != "" && r.Build == kernel.Build()
	switch {
	case err != nil:
		err = fault.Wrap(err, unreachable, "run this command as the same user, and in the same place, as the sandbox's paddock")
	case status.suspended() && !insist:
		err = fault.Wrap(ErrSuspended, unreachable, "continue it with `fg` or `bg` in its terminal")
	case stream.send(header{Op: op}, request, nil) != nil:
		err = fault.Wrap(ErrEnded, unreachable, "see `paddock ps`")
	case status.suspended():
		go keepAwake(pid, socket)
	}
	if err != nil {
		_ = stream.Close()
		return nil, err
	}
	return stream, nil
}

// keepAwake continues pid until socket is closed. A job that wants its terminal
// may stop again before it has read the request.
func keepAwake(pid int, socket *net.UnixConn) {
	const pause = 100 * time.Millisecond
	for socket.SetWriteDeadline(time.Time{}) == nil {
		if statusOf(strconv.Itoa(pid)).suspended() {
			_ = unix.Kill(pid, unix.SIGCONT)
		}
		time.Sleep(pause)
	}
}

// Call sends one request and reads one reply; see Answer. Either may be nil.
func (r Record) Call(op string, request, reply any) error {
	stream, err := r.Open(op, request)
	if err != nil {
		return err
	}
	defer stream.Close()
	overdue := time.AfterFunc(callPatience, func() { _ = stream.Close() })
	if err = stream.Receive(reply); !overdue.Stop() {
		return fault.New("sandbox "+r.Name+" does not answer", fmt.Sprintf("try again, or end it with `kill %d`", r.PID))
	}
	return err
}

// Suspended reports whether the supervisor is stopped, as by Ctrl-Z.
func (r Record) Suspended() bool { return statusOf(strconv.Itoa(r.PID)).suspended() }
