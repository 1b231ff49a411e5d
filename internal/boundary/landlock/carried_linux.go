package landlock

import (
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"paddock/internal/wire"
)

// carried is the gateway's listener: it accepts the connections that the guest sends.
type carried struct {
	news  *wire.Conn
	conns chan net.Conn
	knock atomic.Pointer[func(port int)]
	// ended is closed when the guest has no more to send.
	ended, closed chan struct{}
	closing       sync.Once
	deadline      *time.Timer
}

func newCarried(news *wire.Conn) *carried {
	const backlog = 128
	c := &carried{news: news, conns: make(chan net.Conn, backlog), ended: make(chan struct{}), closed: make(chan struct{}), deadline: time.NewTimer(time.Hour)}
	c.deadline.Stop()
	go c.receive()
	return c
}

func (c *carried) receive() {
	defer close(c.ended)
	for {
		var heard news
		files, err := c.news.Receive(&heard)
		if err != nil {
			return
		}
		if len(files) == 0 {
			if hear := c.knock.Load(); hear != nil {
				(*hear)(int(heard.To.Port()))
			}
			continue
		}
		conn, err := net.FileConn(files[0])
		if wire.CloseAll(files); err != nil {
			continue
		}
		to := net.TCPAddrFromAddrPort(heard.To)
		if stream, ok := conn.(*net.TCPConn); ok {
			conn = aimedStream{stream, to}
		} else {
			conn = aimedQuery{conn, to}
		}
		select {
		case c.conns <- conn:
		case <-c.closed:
			_ = conn.Close()
		}
	}
}

// aimedStream and aimedQuery give the address that a connection was meant for as their own.
type aimedStream struct {
	*net.TCPConn
	to net.Addr
}

type aimedQuery struct {
	net.Conn
	to net.Addr
}

func (a aimedStream) LocalAddr() net.Addr { return a.to }
func (a aimedQuery) LocalAddr() net.Addr  { return a.to }

func (c *carried) onKnock(hear func(port int)) { c.knock.Store(&hear) }

// drain waits until all that an ended sandbox has sent is taken in.
func (c *carried) drain() {
	select {
	case <-c.ended:
	case <-time.After(killPatience):
	}
}

func (c *carried) Accept() (net.Conn, error) {
	select {
	case conn := <-c.conns:
		return conn, nil
	case <-c.deadline.C:
		return nil, os.ErrDeadlineExceeded
	case <-c.closed:
		return nil, net.ErrClosed
	}
}

// Waiting reports whether there is a connection to accept.
func (c *carried) Waiting() bool { return len(c.conns) > 0 }

// SetDeadline ends one Accept at that time.
func (c *carried) SetDeadline(when time.Time) error {
	c.deadline.Reset(time.Until(when))
	return nil
}

func (c *carried) Addr() net.Addr { return &net.TCPAddr{} }

func (c *carried) Close() error {
	c.closing.Do(func() {
		close(c.closed)
		_ = c.news.Close()
	})
	return nil
}
