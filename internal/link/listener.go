package link

import (
	"net"
	"os"
	"sync"
	"time"
)

// listener hands out the connections that the guest has accepted.
type listener struct {
	address net.Addr
	queue   chan *conn
	onClose func()

	mu       sync.Mutex
	closed   bool
	deadline time.Time
	// changed is closed, and replaced, when either of those is.
	changed chan struct{}
}

func newListener(address net.Addr, onClose func()) *listener {
	return &listener{address: address, onClose: onClose, queue: make(chan *conn, maxCarried), changed: make(chan struct{})}
}

func (l *listener) offer(c *conn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed || len(l.queue) == cap(l.queue) {
		return false
	}
	l.queue <- c
	return true
}

func (l *listener) Accept() (net.Conn, error) {
	for {
		l.mu.Lock()
		closed, deadline, changed := l.closed, l.deadline, l.changed
		l.mu.Unlock()
		if closed {
			return nil, net.ErrClosed
		}
		var overdue <-chan time.Time
		if !deadline.IsZero() {
			overdue = time.After(time.Until(deadline))
		}
		select {
		case c := <-l.queue:
			return c, nil
		case <-overdue:
			return nil, os.ErrDeadlineExceeded
		case <-changed:
		}
	}
}

// Waiting reports whether Accept would return at once.
func (l *listener) Waiting() bool { return len(l.queue) > 0 }

func (l *listener) SetDeadline(t time.Time) error {
	l.change(func() { l.deadline = t })
	return nil
}

func (l *listener) change(apply func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	apply()
	close(l.changed)
	l.changed = make(chan struct{})
}

func (l *listener) Close() error {
	var was bool
	if l.change(func() { was, l.closed = l.closed, true }); was {
		return nil
	}
	l.onClose()
	for {
		select {
		case c := <-l.queue:
			reset(c)
		default:
			return nil
		}
	}
}

func (l *listener) Addr() net.Addr { return l.address }

// reset closes c so that its peer sees an error, not an end.
func reset(c net.Conn) {
	if stream, ok := c.(interface{ SetLinger(int) error }); ok {
		_ = stream.SetLinger(0)
	}
	_ = c.Close()
}
