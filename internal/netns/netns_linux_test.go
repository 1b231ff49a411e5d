package netns

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"
)

// inNamespace runs the calling test again in new namespaces, and reports
// whether this is that run.
func inNamespace(t *testing.T) bool {
	t.Helper()
	const marker = "NETNS_TEST_INSIDE"
	if os.Getenv(marker) != "" {
		return true
	}
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run=^"+t.Name()+"$", "-test.v")
	cmd.Env = append(os.Environ(), marker+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	out, err := cmd.CombinedOutput()
	if t.Logf("%s", out); err != nil {
		t.Fatal(err)
	}
	return false
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func configured(t *testing.T) Sockets {
	t.Helper()
	began := time.Now()
	redirected, files, err := Configure()
	if t.Log("Configure took", time.Since(began)); err != nil || !redirected {
		t.Fatalf("Configure() = %v, %v", redirected, err)
	}
	return must(Open(files))
}

func TestConnectionsArriveWithTheirDestination(t *testing.T) {
	if !inNamespace(t) {
		return
	}
	sockets := configured(t)
	targets := [][]string{{"203.0.113.7:443", "127.0.0.53:53"}, {"[2001:db8::7]:22", "[::1]:53"}}
	for i, listener := range sockets.Streams {
		for _, target := range targets[i] {
			client := must(net.Dial("tcp", target))
			if got := must(Destination(must(listener.AcceptTCP()))); got != netip.MustParseAddrPort(target) {
				t.Errorf("a connection to %s arrived as one to %s", target, got)
			}
			_ = client.Close()
		}
	}
}

func TestQueriesToAnyServerAreAnswered(t *testing.T) {
	if !inNamespace(t) {
		return
	}
	sockets := configured(t)
	servers := [][]string{{"127.0.0.53:53", "203.0.113.53:53"}, {"[::1]:53", "[2001:db8::53]:53"}}
	for i, socket := range sockets.Queries {
		for _, server := range servers[i] {
			client, buf := must(net.Dial("udp", server)), make([]byte, 16)
			must(client.Write([]byte("query")))
			_, from, _ := socket.ReadFromUDPAddrPort(buf)
			must(socket.WriteToUDPAddrPort([]byte("answer"), from))
			if got := string(buf[:must(client.Read(buf))]); got != "answer" {
				t.Errorf("%s answered %q", server, got)
			}
		}
	}
}

func TestLoopbackStaysInsideAndOtherUDPFails(t *testing.T) {
	if !inNamespace(t) {
		return
	}
	configured(t)
	if _, err := must(net.Dial("udp", "203.0.113.7:443")).Write([]byte("x")); !errors.Is(err, syscall.EPERM) {
		t.Errorf("UDP to another host: %v, want EPERM", err)
	}
	must(must(net.Dial("udp", "127.0.0.1:443")).Write([]byte("x")))
	if _, err := net.Dial("tcp", "127.0.0.1:80"); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("a closed port on loopback: %v, want ECONNREFUSED", err)
	}
	listener := must(net.Listen("tcp", ":80"))
	defer listener.Close()
	for _, target := range []string{"127.0.0.1:80", "192.0.0.2:80"} {
		defer must(net.Dial("tcp", target)).Close()
		defer must(listener.Accept()).Close()
	}
	defer must(net.Listen("tcp", "127.0.0.1:3000")).Close()
	defer must(net.Listen("tcp", "127.0.0.9:4000")).Close()
	if got := must(Listening(os.Getpid())); !slices.Equal(got, []int{80, 3000}) {
		t.Errorf("Listening() = %v, want 80 and 3000", got)
	}
}

func TestOnlyClosedPortsAreKnocks(t *testing.T) {
	if !inNamespace(t) {
		return
	}
	var heard []int
	stop := configured(t).HearKnocks(func(port int) { heard = append(heard, port) })
	listener := must(net.ListenTCP("tcp", &net.TCPAddr{Port: 80}))
	client, server := must(net.Dial("tcp", "127.0.0.1:80")), must(listener.AcceptTCP())
	_, _ = server.SetLinger(0), server.Close()
	_, _ = client.Read(make([]byte, 1))
	_, _ = net.Dial("tcp", "127.0.0.1:5432")
	if stop(); !slices.Equal(heard, []int{5432}) {
		t.Errorf("heard %v, want 5432", heard)
	}
}
