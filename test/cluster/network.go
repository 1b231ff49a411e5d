//go:build linux

package cluster

import (
	"os"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// SilentPort is the one to which isolated pods get no answer, where others are reset.
const SilentPort = 9

// Isolate stands in for a network plugin that enforces NetworkPolicy, which this
// cluster lacks: the node refuses, or stops refusing, every packet from a pod in
// Namespace. It pays no heed to the policies themselves. A new cluster isolates.
func (c *Cluster) Isolate(on bool) {
	c.t.Helper()
	const sourceAt, portAt, sandboxes = 12, 2, "\x0a\xf4\x01" // 10.244.1, as in node.sh
	c.m.Admin(func() error {
		network, err := os.Open("/proc/thread-self/ns/net")
		if err != nil {
			return err
		}
		defer network.Close()
		nft, err := nftables.New(nftables.WithNetNSFd(int(network.Fd())))
		if err != nil {
			return err
		}
		table := nft.AddTable(&nftables.Table{Family: nftables.TableFamilyIPv4, Name: "isolation"})
		nft.FlushTable(table)
		if !on {
			return nft.Flush()
		}
		fromSandbox := func(rest ...expr.Any) []expr.Any {
			return append([]expr.Any{
				&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: sourceAt, Len: uint32(len(sandboxes))},
				&expr.Cmp{Register: 1, Data: []byte(sandboxes)},
			}, rest...)
		}
		for name, hook := range map[string]*nftables.ChainHook{"input": nftables.ChainHookInput, "forward": nftables.ChainHookForward} {
			chain := nft.AddChain(&nftables.Chain{Table: table, Name: name, Type: nftables.ChainTypeFilter, Hooknum: hook, Priority: nftables.ChainPriorityFilter})
			// A reset spares each test, and each cold pod that is measured, a wait.
			nft.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: fromSandbox(
				&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1}, &expr.Cmp{Register: 1, Data: []byte{unix.IPPROTO_TCP}},
				&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: portAt, Len: 2},
				&expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: []byte{0, SilentPort}},
				&expr.Reject{Type: unix.NFT_REJECT_TCP_RST},
			)})
			nft.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: fromSandbox(&expr.Verdict{Kind: expr.VerdictDrop})})
		}
		return nft.Flush()
	})
}
