package sandbox

import (
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"paddock/internal/fault"
	"paddock/internal/gateway"
	"paddock/internal/journal"
	"paddock/internal/netns"
	"paddock/internal/plan"
	"paddock/internal/policy"
)

type networkPart struct {
	gateway *gateway.Gateway
	// refused is set before any command runs.
	refused func(unsafeHost string, port int, decision policy.Decision)
	ports   portsPart
	knocks  knocksPart
}

// prepareNetwork points the sandbox's name lookups at the gateway. It does not
// wait for the namespace, which the guest is setting up meanwhile.
func (s *Sandbox) prepareNetwork() error {
	if s.features.Seatbelt {
		return nil // no name is looked up inside
	}
	hostname, _ := os.Hostname()
	conf, _ := os.ReadFile("/etc/nsswitch.conf") // without one, files and DNS are used
	for _, file := range []plan.Step{
		{Target: "/etc/resolv.conf", Data: []byte(netns.ResolvConf)},
		{Target: "/etc/hosts", Data: netns.Hosts(hostname)},
		{Target: "/etc/nsswitch.conf", Data: netns.NameSwitch(conf)},
	} {
		if file.Data != nil {
			file.Op, file.ReadOnly, file.Why = plan.File, true, "names are looked up at the gateway"
			s.extras.Steps = append(s.extras.Steps, file)
		}
	}
	return nil
}

func (s *Sandbox) startNetwork() error {
	network, err := s.instance.Network()
	if err != nil {
		return err
	}
	sockets, err := netns.Open(network.Sockets)
	if err != nil {
		return err
	}
	g := gateway.New(gateway.Config{
		Policy: s.Policy, Report: s.reportNetwork, Ask: s.ask, Getenv: s.Env.Get, Interceptor: s.interceptor, Panicked: s.panicked,
	})
	s.network.gateway = g
	stopHearing := sockets.HearKnocks(s.explainKnock)
	s.onClose(func() error {
		stopHearing()
		g.Close()
		return nil
	})
	if network.OnKnock != nil {
		network.OnKnock(s.explainKnock)
	}
	if network.Carried != nil {
		g.ServeCarried(network.Carried)
	}
	for _, conn := range sockets.Queries {
		g.ServeDNS(conn)
	}
	for _, listener := range sockets.Streams {
		if network.Redirected {
			g.ServeRedirected(listener, netns.Destination)
		} else {
			g.ServeProxy(listener)
		}
	}
	for _, listener := range network.Proxies {
		g.ServeProxy(listener)
	}
	if !network.Redirected && network.Proxies == nil {
		s.useProxyVariables()
	}
	return s.startPorts()
}

func (s *Sandbox) useProxyVariables() {
	for name, value := range netns.ProxyVars() {
		// What the policy sets stays.
		if !slices.ContainsFunc(s.plan.Env, func(v string) bool { return strings.HasPrefix(v, name+"=") }) {
			s.plan.Env = append(s.plan.Env, name+"="+value)
		}
	}
	if !s.Policy().Network.Off.Value {
		s.notef("this kernel gives sandboxes no nftables, so only tools that honour HTTP_PROXY and HTTPS_PROXY reach allowed hosts; " +
			"as root, `modprobe -a nft_chain_nat nft_redir` may mend that")
	}
}

// onRefusedHost has hear called, from any goroutine, for each refusal. The port
// is zero for a lookup. Call it before any command runs.
func (s *Sandbox) onRefusedHost(hear func(unsafeHost string, port int, decision policy.Decision)) {
	s.network.refused = hear
}

// reportNetwork logs what the gateway decided, and tells the user of failures.
func (s *Sandbox) reportNetwork(event gateway.Event) {
	target, decision := event.Target(), s.withLoginRemedy(event.Host, event.Decision)
	s.noteMissingLogin(event)
	s.noteVisit(event)
	entry := journal.Event{Kind: journal.KindNetwork, Decision: journal.Deny, Target: target, Rule: decision.Reason(), Detail: event.Detail}
	if decision.Allow {
		entry.Decision = journal.Allow
	}
	if event.Err != nil {
		entry.Detail = event.Err.Error()
	}
	s.record(entry)
	switch {
	case event.Err != nil:
		// The client sees only a reset, which would pass for a refusal.
		s.notef("%s is allowed but cannot be reached: %v%s", target, event.Err, clause("; ", fault.Remedy(event.Err), ""))
	case !decision.Allow:
		s.notef("refused %s%s: %s%s", target, clause(" (", event.Detail, ")"), decision.Reason(), clause("; ", decision.Remedy, ""))
		s.stopInstallers(event.Host, event.Port)
		if s.network.refused != nil {
			s.network.refused(event.Host, event.Port, decision)
		}
	}
}

type knocksPart struct {
	// explaining is held throughout, which may be longer than the tool takes to give up and exit.
	explaining sync.Mutex
	hostPorts  []int
	read       time.Time
}

// await returns when the knock that is being explained, if any, has been.
func (k *knocksPart) await() {
	k.explaining.Lock()
	defer k.explaining.Unlock()
}

// explainKnock names the remedy when a tool tries a closed port of the sandbox's
// loopback that is open on the host's, which is most likely the one it meant.
func (s *Sandbox) explainKnock(port int) {
	defer fault.Contain(s.panicked)
	knocks := &s.network.knocks
	knocks.explaining.Lock()
	defer knocks.explaining.Unlock()
	if time.Since(knocks.read) > hostPortsEvery {
		knocks.hostPorts, _ = netns.Listening(os.Getpid())
		knocks.read = time.Now()
	}
	if !slices.Contains(knocks.hostPorts, port) || slices.Contains(s.publishedPorts(), port) {
		return
	}
	if decision := s.Policy().DecideHost("localhost", port); !decision.Allow {
		s.reportNetwork(gateway.Event{Host: "localhost", Port: port, Decision: decision, Detail: "closed inside, but open on the host"})
	}
}

// clause returns text between its marks, or nothing if it is empty.
func clause(before, text, after string) string {
	if text == "" {
		return ""
	}
	return before + text + after
}
