package rig

import (
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// connect joins the calling thread's network to the world's.
func connect(world *os.File) error {
	// With the same index at both ends, the kernel takes a second to see the carrier.
	pair := &netlink.Veth{
		LinkAttrs: netlink.LinkAttrs{Name: "eth0", Index: 10, TxQLen: -1},
		PeerName:  "eth0", PeerNamespace: netlink.NsFd(world.Fd()), PeerTxQLen: -1,
	}
	if err := netlink.LinkAdd(pair); err != nil {
		return err
	}
	err := within(world, func() error {
		// The user may then run real servers on their usual ports.
		if err := os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0); err != nil {
			return err
		}
		return linkUp(RouterAddress+"/24", routerAddress6+"/64")
	})
	if err != nil {
		return err
	}
	if err := linkUp(MachineAddress+"/24", machineAddress6+"/64"); err != nil {
		return err
	}
	for _, router := range []string{RouterAddress, routerAddress6} {
		if err := netlink.RouteAdd(&netlink.Route{Gw: net.ParseIP(router), LinkIndex: pair.Index}); err != nil {
			return fmt.Errorf("route through %s: %w", router, err)
		}
	}
	return nil
}

func loopbackUp() error {
	return netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1}})
}

func linkUp(prefixes ...string) error {
	if err := loopbackUp(); err != nil {
		return err
	}
	link, err := netlink.LinkByName("eth0")
	if err != nil {
		return err
	}
	if err := netlink.LinkSetUp(link); err != nil {
		return err
	}
	for _, prefix := range prefixes {
		if err := addAddress(link, prefix); err != nil {
			return err
		}
	}
	return nil
}

func addAddress(link netlink.Link, prefix string) error {
	address, err := netlink.ParseAddr(prefix)
	if err != nil {
		return err
	}
	address.Flags = unix.IFA_F_NODAD
	if err := netlink.AddrReplace(link, address); err != nil {
		return fmt.Errorf("add the address %s: %w", prefix, err)
	}
	return nil
}

func (w *World) claim(address netip.Addr) {
	w.m.t.Helper()
	if address = address.Unmap(); !address.IsGlobalUnicast() || address.String() == MachineAddress {
		return
	}
	w.m.check(within(w.m.kernel.world, func() error {
		loopback := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1, Name: "lo"}}
		return addAddress(loopback, netip.PrefixFrom(address, address.BitLen()).String())
	}))
}

// Start starts a real server on the world's network, as the machine's user and
// with its files. It may bind any port of a name's Address.
func (w *World) Start(argv ...string) *Process {
	m := w.m
	m.t.Helper()
	cmd := m.Command(argv...)
	m.Admin(func() error { return unix.Setns(int(m.kernel.world.Fd()), unix.CLONE_NEWNET) })
	defer m.Admin(func() error { return unix.Setns(int(m.kernel.network.Fd()), unix.CLONE_NEWNET) })
	return m.StartCommand(cmd)
}
