package gateway

import (
	"net"
	"testing"

	"paddock/internal/fault"
)

func TestAPanicOverOneConnectionIsHandedOver(t *testing.T) {
	caught := make(chan *fault.Panic, 1)
	g := New(Config{Panicked: func(p *fault.Panic) { caught <- p }})
	defer g.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	g.accept(listener, func(net.Conn) { panic("a bug") })
	client, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if p := <-caught; len(p.Stack) == 0 {
		t.Error("it has no stack")
	}
}
