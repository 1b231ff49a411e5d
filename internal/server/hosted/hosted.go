// Package hosted is what paddockd's drivers do alike: templates, and a sandbox
// whose gateway and commands this process supervises. A driver adds the place.
package hosted

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"time"

	"paddock/internal/catrust"
	"paddock/internal/policy"
	"paddock/internal/sandbox"
	"paddock/internal/server/driver"
	"paddock/internal/userenv"
)

// Config is the operator's choices.
type Config struct {
	Operator userenv.Env
	// Policies apply to every template. TemplateDir, if set, holds NAME.json for each.
	Policies    []string
	TemplateDir string
	// Disk is the bytes that each sandbox may keep.
	Disk int64
	// Hidden are the server's files.
	Hidden []string
	Log    *slog.Logger
}

// Host starts sandboxes.
type Host struct {
	// Policies has each template's.
	Policies map[string]*policy.Policy

	config Config
	trust  *catrust.Trust
	roots  func() *x509.CertPool
}

// New reads the templates.
func New(config Config) (*Host, error) {
	h := &Host{config: config, trust: catrust.Load(config.Operator)}
	h.roots = sync.OnceValue(h.trust.Pool)
	return h, h.loadTemplates()
}

// Resources returns what each template gives on a machine with that many
// processors, or zero if that is not known.
func (h *Host) Resources(processors int) map[string]driver.Resources {
	all := map[string]driver.Resources{}
	for name, p := range h.Policies {
		cpus := int(math.Ceil(p.Limits.CPUs.Value))
		if cpus == 0 || processors > 0 && cpus > processors {
			cpus = max(processors, 1)
		}
		all[name] = driver.Resources{CPUs: cpus, Memory: p.Limits.Memory.Value, Disk: h.config.Disk}
	}
	return all
}

// Template returns a template's policy.
func (h *Host) Template(name string) (*policy.Policy, error) {
	if template, ok := h.Policies[name]; ok {
		return template, nil
	}
	return nil, driver.InvalidError(fmt.Sprintf("the server no longer has the template %q", name))
}

// Place is a driver's part of one sandbox.
type Place struct {
	// Start may add to the options.
	Start func(sandbox.HostedOptions) (*sandbox.Hosted, error)
	// Disk returns the bytes that it keeps. It is asked no more often than DiskEvery.
	Disk      func() (int64, error)
	DiskEvery time.Duration
}

// Start runs a sandbox.
func (h *Host) Start(spec driver.Spec, place Place) (*Box, error) {
	template, err := h.Template(spec.Template)
	if err != nil {
		return nil, err
	}
	b := &Box{place: place, diskLimit: h.config.Disk, measured: make(chan struct{})}
	b.Hosted, err = place.Start(sandbox.HostedOptions{
		Name: spec.ID, Operator: h.config.Operator, Policy: template, Hidden: h.config.Hidden,
		Trust: h.trust, Roots: h.roots, Headers: b.headersFor, Secrets: spec.Egress.Secrets,
		Panicked: spec.Panicked, Stderr: remarks{h.config.Log.With("sandbox", spec.ID)},
		Vars: map[string]string{
			"HOME": driver.Home, "PWD": driver.Home, "USER": driver.User, "LOGNAME": driver.User, "SHELL": "/bin/bash", "LANG": "C.UTF-8",
			"E2B_SANDBOX": "true", "E2B_SANDBOX_ID": spec.ID, "E2B_TEMPLATE_ID": spec.Template,
		},
	})
	if shared, ok := errors.AsType[sandbox.SharedHostError](err); ok {
		return nil, driver.InvalidError(shared.Error())
	} else if err != nil {
		return nil, err
	}
	b.watching.Go(b.watchDisk)
	if err := b.SetEgress(spec.Egress); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

// Accounts returns a sandbox's /etc/passwd and /etc/group.
func Accounts(uid, gid int) (passwd, group string) {
	return fmt.Sprintf("root:x:0:0::/root:/bin/sh\n%s:x:%d:%d::%s:/bin/bash\nnobody:x:65534:65534::/:/bin/false\n", driver.User, uid, gid, driver.Home),
		fmt.Sprintf("%s:x:%d:\nroot:x:0:\nnogroup:x:65534:\n", driver.User, gid)
}

// remarks logs the lines that paddock would print, which are escaped and bounded.
type remarks struct{ log *slog.Logger }

func (r remarks) Write(line []byte) (int, error) {
	r.log.Info("notice", "text", string(bytes.TrimPrefix(bytes.TrimSpace(line), []byte("paddock: "))))
	return len(line), nil
}
