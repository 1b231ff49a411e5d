// Package wire is the channel between a sandbox's supervisor and its guest:
// framed messages with descriptors, over a Unix socket.
//
// What goes in is package codec's, which carries file names that are not UTF-8.
// What comes out is small JSON, because the guest is presumed hostile.
package wire

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"

	"paddock/internal/wire/codec"
)

const (
	maxInward  = 256 << 20
	maxOutward = 64 << 10
	maxFiles   = 16
	headerSize = 4
)

// Conn is one end of a channel. Any number of goroutines may Send; one at a
// time may Receive.
type Conn struct {
	socket *net.UnixConn
	guest  bool

	sending sync.Mutex
	frames  bytes.Buffer
	encoder *codec.Encoder
	decoder *codec.Decoder
	pending bytes.Buffer
}

// Pair returns the two sockets of a new channel.
func Pair() (host, guest *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	return os.NewFile(uintptr(fds[0]), "channel"), os.NewFile(uintptr(fds[1]), "channel"), nil
}

// Offer makes a channel, has give send a copy of the guest's socket, and returns the host's.
func Offer(give func(guest *os.File) error) (*os.File, error) {
	ours, theirs, err := Pair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	if err := give(theirs); err != nil {
		return nil, errors.Join(err, ours.Close())
	}
	return ours, nil
}

// HostEnd makes socket, which it closes, the end outside the sandbox.
func HostEnd(socket *os.File) (*Conn, error) { return open(socket, false) }

// HostEndOfChild is HostEnd for a guest that this process has started from its own program.
func HostEndOfChild(socket int) (*Conn, error) {
	c, err := HostEnd(os.NewFile(uintptr(socket), "channel"))
	if err == nil {
		c.SameBuild()
	}
	return c, err
}

// GuestEnd makes socket, which it closes, the end inside the sandbox.
func GuestEnd(socket *os.File) (*Conn, error) { return open(socket, true) }

func open(socket *os.File, guest bool) (*Conn, error) {
	defer socket.Close()
	conn, err := net.FileConn(socket)
	if err != nil {
		return nil, err
	}
	unixConn, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, errors.Join(errors.New("the channel is not a Unix socket"), conn.Close())
	}
	c := &Conn{socket: unixConn, guest: guest}
	c.encoder, c.decoder = codec.NewEncoder(&c.frames), codec.NewDecoder(&c.pending)
	return c, nil
}

// SameBuild tells a host's end, before it sends, that the guest runs this very
// program, which makes its messages cheaper.
func (c *Conn) SameBuild() { c.encoder.SameBuild = true }

// Send writes one message with copies of files, which stay the caller's.
func (c *Conn) Send(message any, files ...*os.File) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	c.frames.Reset()
	c.frames.Write(make([]byte, headerSize))
	encode := c.encoder.Encode
	if c.guest {
		encode = json.NewEncoder(&c.frames).Encode
	}
	if err := encode(message); err != nil {
		return err
	}
	frame := c.frames.Bytes()
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-headerSize))
	rights, err := Rights(files)
	if err != nil {
		return err
	}
	n, _, err := c.socket.WriteMsgUnix(frame, rights, nil)
	if err == nil && n < len(frame) {
		_, err = c.socket.Write(frame[n:])
	}
	return err
}

// Receive reads one message into a zero value, and returns the files sent with
// it. It returns io.EOF once the other end has closed.
func (c *Conn) Receive(message any) ([]*os.File, error) {
	var header [headerSize]byte
	n, files, err := ReadWithFiles(c.socket, header[:])
	if err == nil {
		_, err = io.ReadFull(c.socket, header[n:])
	}
	if err == nil {
		err = c.decode(int64(binary.BigEndian.Uint32(header[:])), message)
	}
	if err != nil {
		CloseAll(files)
		return nil, err
	}
	return files, nil
}

func (c *Conn) decode(size int64, message any) error {
	if size > maxInward || !c.guest && size > maxOutward {
		return fmt.Errorf("a message of %d bytes is too large", size)
	}
	c.pending.Reset()
	if _, err := io.CopyN(&c.pending, c.socket, size); err != nil {
		return err
	}
	if c.guest {
		return c.decoder.Decode(message)
	}
	return json.Unmarshal(c.pending.Bytes(), message)
}

// Close ends the channel and wakes a blocked Receive.
func (c *Conn) Close() error { return c.socket.Close() }
