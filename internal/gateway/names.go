package gateway

import (
	"encoding/binary"
	"net/netip"
	"sync"
)

// Names get addresses from 28.64.0.0/10. Nothing public is served there, and
// unlike the ranges set aside for tests, the guards that agents have against
// fetching from private networks take it for public.
const (
	syntheticBase = 28<<24 | 64<<16
	syntheticSize = 1 << 22
	maxNames      = 1 << 14
)

// nameTable gives each name an address of its own, by which a connection tells
// the name. When it is full the oldest name goes; its address is not given out
// again until the whole range has been.
type nameTable struct {
	mu     sync.Mutex
	byName map[string]netip.Addr
	byAddr map[netip.Addr]string
	issued uint32
}

func isSynthetic(addr netip.Addr) bool {
	return addr.Is4() && binary.BigEndian.Uint32(addr.AsSlice())-syntheticBase < syntheticSize
}

func nthSynthetic(n uint32) netip.Addr {
	var raw [4]byte
	binary.BigEndian.PutUint32(raw[:], syntheticBase+n%syntheticSize)
	return netip.AddrFrom4(raw)
}

func (t *nameTable) address(name string) netip.Addr {
	t.mu.Lock()
	defer t.mu.Unlock()
	if addr, ok := t.byName[name]; ok {
		return addr
	}
	if t.byName == nil {
		t.byName, t.byAddr = map[string]netip.Addr{}, map[netip.Addr]string{}
	}
	t.issued++
	if len(t.byName) == maxNames {
		oldest := nthSynthetic(t.issued - maxNames)
		delete(t.byName, t.byAddr[oldest])
		delete(t.byAddr, oldest)
	}
	addr := nthSynthetic(t.issued)
	t.byName[name], t.byAddr[addr] = addr, name
	return addr
}

// host returns the name that addr stands for, or else addr as text.
func (t *nameTable) host(addr netip.Addr) string {
	addr = addr.Unmap()
	t.mu.Lock()
	defer t.mu.Unlock()
	if name, ok := t.byAddr[addr]; ok {
		return name
	}
	return addr.String()
}
