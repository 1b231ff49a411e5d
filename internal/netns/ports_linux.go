package netns

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Listening returns, in order, the TCP ports that can be reached on the
// loopback of a process's namespace. The gateway's own is left out.
func Listening(pid int) ([]int, error) {
	var ports []int
	for _, table := range []string{"tcp", "tcp6"} {
		f, err := os.Open(fmt.Sprintf("/proc/%d/net/%s", pid, table))
		if table == "tcp6" && errors.Is(err, fs.ErrNotExist) {
			break
		}
		if err != nil {
			return nil, err
		}
		ports = append(ports, listeningIn(f)...)
		_ = f.Close()
	}
	slices.Sort(ports)
	return slices.Compact(ports), nil
}

func listeningIn(table io.Reader) []int {
	const stateListen = "0A"
	var ports []int
	lines := bufio.NewScanner(table)
	lines.Scan() // the heading
	for lines.Scan() {
		fields := strings.Fields(lines.Text())
		// Listeners come first, so a flood of connections is never read.
		if len(fields) < 4 || fields[3] != stateListen {
			break
		}
		address, number, _ := strings.Cut(fields[1], ":")
		port, err := strconv.ParseUint(number, 16, 16)
		if err == nil && port != Port && onLoopback(address) {
			ports = append(ports, int(port))
		}
	}
	return ports
}

// onLoopback reads an address that the kernel printed as native 32-bit words.
func onLoopback(words string) bool {
	raw, err := hex.DecodeString(words)
	if err != nil || len(raw)%4 != 0 {
		return false
	}
	for word := range slices.Chunk(raw, 4) {
		binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
	}
	addr, _ := netip.AddrFromSlice(raw)
	addr = addr.Unmap()
	return addr.IsUnspecified() || addr == netip.IPv6Loopback() || addr == netip.AddrFrom4([4]byte{127, 0, 0, 1})
}
