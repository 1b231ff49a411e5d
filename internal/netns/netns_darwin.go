package netns

import (
	"errors"
	"net"
	"net/netip"
)

// Destination refuses: nothing is redirected on macOS.
func Destination(*net.TCPConn) (netip.AddrPort, error) {
	return netip.AddrPort{}, errors.ErrUnsupported
}

// Listening refuses: macOS has no network namespaces to look into.
func Listening(int) ([]int, error) { return nil, errors.ErrUnsupported }

// HearKnocks hears none, which costs only a hint.
func (Sockets) HearKnocks(func(port int)) (stop func()) { return func() {} }
