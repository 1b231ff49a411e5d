package hosted

import (
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"paddock/internal/policy"
	"paddock/internal/sandbox"
	"paddock/internal/server/driver"
	"paddock/internal/wire"
)

// Box is a driver.Box.
type Box struct {
	*sandbox.Hosted
	place     Place
	diskLimit int64
	// disk is the bytes in use at the last look.
	disk     atomic.Int64
	measured chan struct{}
	watching sync.WaitGroup

	egress  driver.Egress
	headers atomic.Pointer[map[string]map[string]string]
}

func (b *Box) headersFor(host string) map[string]string {
	if all := b.headers.Load(); all != nil {
		return (*all)[host]
	}
	return nil
}

func (b *Box) SetEgress(egress driver.Egress) error {
	all := map[string]map[string]string{}
	for host, headers := range egress.Headers {
		all[host] = map[string]string{}
		for name, value := range headers {
			var err error
			if all[host][name], err = b.withStandIns(value, host); err != nil {
				return err
			}
		}
	}
	b.egress = egress
	b.headers.Store(&all)
	b.Restrict(egress.Narrow)
	return nil
}

// withStandIns leaves the real values to the interceptor, which also keeps them
// out of responses.
func (b *Box) withStandIns(value, host string) (string, error) {
	before, rest, found := strings.Cut(value, "${e2b.")
	if !found {
		return value, nil
	}
	reference, after, closed := strings.Cut(rest, "}")
	name, isSecret := strings.CutPrefix(reference, "secrets.")
	if !closed || !isSecret {
		return "", driver.InvalidError("of the placeholders in a header, only ${e2b.secrets.NAME} is supported")
	}
	standIn, ok := b.StandIn(name, host)
	if !ok {
		return "", driver.InvalidError(fmt.Sprintf("the template has no secret %q that may be sent to %s", name, host))
	}
	after, err := b.withStandIns(after, host)
	return before + standIn + after, err
}

// Freeze needs a command of its own, since the guest takes orders only for one.
func (b *Box) Freeze() (thaw func(), err error) {
	_, holder, err := b.run(driver.Command{Argv: []string{driver.Helper, `{"op":"hold"}`}, Dir: "/"})
	if err != nil {
		return nil, err
	}
	if err := holder.channel.Send(wire.Order{Verb: wire.FreezeAll}); err != nil {
		holder.Close()
		return nil, err
	}
	b.Restrict(func(p *policy.Policy) *policy.Policy {
		return p.WithVeto(func(string, netip.Addr) string { return "the sandbox is paused" })
	})
	return func() {
		defer holder.Close()
		b.Restrict(b.egress.Narrow)
		// These fail only if the sandbox has ended, which its context tells.
		_ = holder.channel.Send(wire.Order{Verb: wire.Thaw})
		_ = holder.Signal(syscall.SIGKILL)
		_, _ = holder.Wait()
	}, nil
}

func (b *Box) Usage() driver.Usage {
	<-b.measured
	cpu, memory := b.Hosted.Usage()
	return driver.Usage{CPU: cpu, Memory: memory, Disk: b.disk.Load()}
}

func (b *Box) Close() error {
	defer b.watching.Wait()
	return b.Hosted.Close()
}
