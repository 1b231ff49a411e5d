//go:build linux

package pod

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A verdict is one line: Isolated, or Reached and an address.
const (
	Isolated = "isolated"
	Reached  = "reached "
)

const (
	// silence is how long no answer takes to count as a refusal. A lost SYN is sent again within it.
	silence = 1200 * time.Millisecond
	// settling is how long a network plugin has to put its rules in force for a new pod.
	settling = 3 * time.Second
)

// probe prints whether any of the addresses, or the API's service, takes a connection.
func probe(addresses []string) (isolated bool, err error) {
	if host := os.Getenv("KUBERNETES_SERVICE_HOST"); host != "" {
		addresses = append(addresses, net.JoinHostPort(host, os.Getenv("KUBERNETES_SERVICE_PORT")))
	}
	if len(addresses) == 0 {
		return false, errors.New("there is no address to try the pod's isolation on")
	}
	for began := time.Now(); ; time.Sleep(settling / 10) {
		reached, err := firstReached(addresses)
		switch {
		case err != nil:
			return false, err
		case reached == "":
			_, err = fmt.Println(Isolated)
			return err == nil, err
		case time.Since(began) > settling:
			_, err = fmt.Println(Reached + reached)
			return false, err
		}
	}
}

func firstReached(addresses []string) (string, error) {
	var all sync.WaitGroup
	reached, errs := make([]string, len(addresses)), make([]error, len(addresses))
	for i, address := range addresses {
		all.Go(func() {
			var yes bool
			if yes, errs[i] = connects(address); yes {
				reached[i] = address
			}
		})
	}
	all.Wait()
	return cmp.Or(reached...), errors.Join(errs...)
}

// connects asks the kernel itself. With a deadline of package net's, a process
// that is short of processor time would take its own delay for a refusal.
func connects(address string) (bool, error) {
	to, err := netip.ParseAddrPort(address)
	if err != nil {
		return false, err
	}
	family, peer := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: to.Addr().As16(), Port: int(to.Port())})
	if to.Addr().Is4() {
		family, peer = unix.AF_INET, &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if errors.Is(err, unix.EAFNOSUPPORT) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer unix.Close(fd)
	if err := unix.Connect(fd, peer); !errors.Is(err, unix.EINPROGRESS) {
		return err == nil, nil
	}
	for {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, int(silence.Milliseconds()))
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil || ready == 0 {
			return false, err
		}
		failure, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ERROR)
		// A reset of a connection that was made is not ECONNREFUSED.
		return failure == 0 || unix.Errno(failure) == unix.ECONNRESET || unix.Errno(failure) == unix.EPIPE, err
	}
}
