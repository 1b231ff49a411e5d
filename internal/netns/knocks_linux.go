package netns

import (
	"encoding/binary"
	"os"
	"sync"
	"time"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// knockSize covers the longest IPv4 header and a TCP source port.
const knockSize = 64

// openKnocks returns a socket that gets the kernel's answer to each connection
// to a closed port of 127.0.0.1, or nil. It only informs, so it may be missing.
func openKnocks() *os.File {
	const sourceAddress, sequence, flags, resetAndAck = 12, 4, 13, 0x14
	program, err := bpf.Assemble([]bpf.Instruction{
		bpf.LoadAbsolute{Off: sourceAddress, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: 127<<24 | 1, SkipTrue: 6},
		bpf.LoadMemShift{Off: 0},
		bpf.LoadIndirect{Off: flags, Size: 1},
		bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: resetAndAck, SkipTrue: 3},
		// The reset of a connection that was open has a sequence number.
		bpf.LoadIndirect{Off: sequence, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: 0, SkipTrue: 1},
		bpf.RetConstant{Val: knockSize},
		bpf.RetConstant{Val: 0},
	})
	if err != nil {
		return nil
	}
	filter := make([]unix.SockFilter, len(program))
	for i, raw := range program {
		filter[i] = unix.SockFilter{Code: raw.Op, Jt: raw.Jt, Jf: raw.Jf, K: raw.K}
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.IPPROTO_TCP)
	if err != nil {
		return nil
	}
	if unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}) != nil {
		_ = unix.Close(fd)
		return nil
	}
	return os.NewFile(uintptr(fd), "knocks")
}

// HearKnocks calls hear, from one goroutine at a time, with each closed port of
// the sandbox's 127.0.0.1 that something tries. stop first hears those that wait.
func (s Sockets) HearKnocks(hear func(port int)) (stop func()) {
	if s.knocks == nil {
		return func() {}
	}
	raw, err := s.knocks.SyscallConn()
	if err != nil {
		return func() { _ = s.knocks.Close() }
	}
	drain := func(fd uintptr) {
		var packet [knockSize]byte
		for {
			n, err := unix.Read(int(fd), packet[:])
			if err != nil {
				return
			}
			if header := int(packet[0]&0xf) * 4; n >= header+2 {
				hear(int(binary.BigEndian.Uint16(packet[header:])))
			}
		}
	}
	var hearing sync.WaitGroup
	hearing.Go(func() {
		_ = raw.Read(func(fd uintptr) (done bool) {
			drain(fd)
			return false
		})
		_ = raw.Control(drain)
	})
	return func() {
		_ = s.knocks.SetDeadline(time.Now())
		hearing.Wait()
		_ = s.knocks.Close()
	}
}
