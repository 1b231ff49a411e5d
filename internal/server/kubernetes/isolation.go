//go:build linux

package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"

	networking "k8s.io/api/networking/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"paddock/internal/fault"
	"paddock/internal/server/kubernetes/pod"
)

// errExposed marks a finding that pods have a way past the gateway.
var errExposed = errors.New("refusing to serve")

func exposed(cause, remedy string) error {
	return fmt.Errorf("%w: %w", errExposed, fault.New(cause, remedy))
}

// judgePolicies wants a policy that denies all, and none that allows anything: policies add up.
// Any may select a pod by its sandbox, so one that allows must rule out every pod of ours.
func judgePolicies(all []networking.NetworkPolicy, ours map[string]string) error {
	closed := map[networking.PolicyType]bool{}
	for _, policy := range all {
		selector := policy.Spec.PodSelector.DeepCopy()
		byID := func(r meta.LabelSelectorRequirement) bool { return r.Key == sandboxLabel }
		_, some := selector.MatchLabels[sandboxLabel]
		some = some || slices.ContainsFunc(selector.MatchExpressions, byID)
		maps.DeleteFunc(selector.MatchLabels, func(key, _ string) bool { return key == sandboxLabel })
		selector.MatchExpressions = slices.DeleteFunc(selector.MatchExpressions, byID)
		matcher, err := meta.LabelSelectorAsSelector(selector)
		if err != nil {
			return err
		}
		if !matcher.Matches(labels.Set(ours)) {
			continue
		}
		if len(policy.Spec.Ingress)+len(policy.Spec.Egress) > 0 {
			return exposed(fmt.Sprintf("the NetworkPolicy %s lets traffic to or from sandboxes pass", policy.Name), "delete it, or have it select other pods")
		}
		for _, direction := range policy.Spec.PolicyTypes {
			closed[direction] = closed[direction] || !some
		}
	}
	if !closed[networking.PolicyTypeIngress] || !closed[networking.PolicyTypeEgress] {
		return exposed("no NetworkPolicy denies all traffic to and from sandboxes", "apply packaging/kubernetes/sandboxes.yaml")
	}
	return nil
}

func (d *Driver) checkPolicies(ctx context.Context) error {
	all, err := d.api.policies(ctx)
	if err != nil {
		return err
	}
	return d.heed(judgePolicies(all, d.labels()))
}

func judgeVerdict(unsafeVerdict string) error {
	if unsafeVerdict == pod.Isolated {
		return nil
	}
	if unsafeAddress, ok := strings.CutPrefix(unsafeVerdict, pod.Reached); ok {
		return exposed(fmt.Sprintf("a pod reaches %s directly, so the cluster does not enforce its NetworkPolicy", fault.Escape(unsafeAddress)),
			"install a network plugin that does, such as Calico or Cilium")
	}
	return fault.New(fmt.Sprintf("a pod answered %q", unsafeVerdict), "build --image from this paddockd")
}

// heed returns err. If that is an exposure, it first ends all that was begun in
// the belief that there was none: the pool, and every sandbox's processes.
func (d *Driver) heed(err error) error {
	if errors.Is(err, errExposed) {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.distrust(err)
		d.trusted, d.distrust = context.WithCancelCause(context.Background())
	}
	return err
}

// trust returns a context that ends at the next exposure that is found.
func (d *Driver) trust() context.Context {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.trusted
}

// ParseProbes reads addresses that pods must not reach.
func ParseProbes(words []string) (probes []netip.AddrPort, err error) {
	for _, word := range words {
		probe, err := netip.ParseAddrPort(word)
		if err != nil || !probe.Addr().IsGlobalUnicast() || probe.Port() == 0 {
			return nil, fault.New(fmt.Sprintf("cannot use --probe %q", word), "give the ADDRESS:PORT of a TCP server that pods would reach if nothing stopped them")
		}
		probes = append(probes, netip.AddrPortFrom(probe.Addr().Unmap(), probe.Port()))
	}
	return probes, nil
}

// findProbes lists servers that a pod with a network would reach: the operator's,
// the API server, and a listener of this process's that lasts until Close.
func (d *Driver) findProbes() error {
	for _, probe := range d.config.Probes {
		d.probes = append(d.probes, probe.String())
	}
	server := d.api.core.Get().URL()
	// UDP sends nothing here. The kernel only picks the two addresses.
	route, err := net.Dial("udp", net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), server.Scheme)))
	if err != nil {
		return nil //nolint:nilerr // a proxy leads there; a pod still tries the API's service
	}
	defer route.Close()
	own := route.LocalAddr().(*net.UDPAddr).IP
	if !own.IsGlobalUnicast() {
		return nil
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: own})
	if err != nil {
		return err
	}
	context.AfterFunc(d.ctx, func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err == nil {
				_ = conn.Close()
			} else if !d.rest() {
				return
			}
		}
	}()
	d.probes = append(d.probes, listener.Addr().String(), route.RemoteAddr().String())
	return nil
}

// probe tries a pod's isolation again.
func (d *Driver) probe(name string) error {
	s := d.api.open(name, pod.Command(pod.Probe, d.probes...))
	defer s.exited()
	verdict, err := s.firstLine(d.ctx)
	if err != nil {
		return err
	}
	return judgeVerdict(verdict)
}
