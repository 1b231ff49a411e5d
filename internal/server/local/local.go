// Package local is the driver that keeps sandboxes on the server's own machine,
// in the boundary that each template names. The server supervises them all, so their processes
// end with it; their files stay.
package local

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"paddock/internal/catrust"
	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/plan"
	"paddock/internal/policy"
	"paddock/internal/sandbox"
	"paddock/internal/server/driver"
	"paddock/internal/userenv"
)

// Config is the operator's choices.
type Config struct {
	Operator userenv.Env
	// Dir holds a folder for each sandbox.
	Dir string
	// Policies apply to every template. TemplateDir, if set, holds NAME.json for each.
	Policies    []string
	TemplateDir string
	// Disk is the bytes that each sandbox may keep.
	Disk int64
	// Hidden are the server's files.
	Hidden []string
	Log    *slog.Logger
}

// Driver is a driver.Driver.
type Driver struct {
	config    Config
	templates map[string]*policy.Policy
	self      string
	trust     *catrust.Trust
	roots     func() *x509.CertPool
}

// New reads the templates.
func New(config Config) (*Driver, error) {
	if config.Operator.UID == 0 {
		return nil, fault.New("refusing to serve as root: every sandbox would own the system's files, and have no process limit",
			"run paddockd as an ordinary user that owns nothing else")
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(config.Dir, 0o700); err != nil {
		return nil, err
	}
	config.Dir = fsutil.Resolve(config.Dir)
	d := &Driver{config: config, self: self, trust: catrust.Load(config.Operator)}
	d.roots = sync.OnceValue(d.trust.Pool)
	return d, d.loadTemplates()
}

// Templates implements driver.Driver.
func (d *Driver) Templates() map[string]driver.Resources {
	all := map[string]driver.Resources{}
	for name, p := range d.templates {
		cpus := runtime.NumCPU()
		if limit := p.Limits.CPUs.Value; limit > 0 {
			cpus = min(cpus, int(math.Ceil(limit)))
		}
		all[name] = driver.Resources{CPUs: cpus, Memory: p.Limits.Memory.Value, Disk: d.config.Disk}
	}
	return all
}

// Start implements driver.Driver.
func (d *Driver) Start(spec driver.Spec) (driver.Box, error) {
	template, ok := d.templates[spec.Template]
	if !ok {
		return nil, driver.InvalidError(fmt.Sprintf("the server no longer has the template %q", spec.Template))
	}
	b := &box{dir: filepath.Join(d.config.Dir, spec.ID), diskLimit: d.config.Disk, measured: make(chan struct{})}
	for _, name := range []string{"home", "tmp"} {
		if err := os.MkdirAll(filepath.Join(b.dir, name), 0o700); err != nil {
			return nil, err
		}
	}
	var err error
	b.Hosted, err = sandbox.StartHosted(sandbox.HostedOptions{
		Name: spec.ID, Operator: d.config.Operator, Policy: template, Own: d.ownSteps(b.dir), Hidden: d.config.Hidden,
		Trust: d.trust, Roots: d.roots, Headers: b.headersFor, Secrets: spec.Egress.Secrets,
		Stderr: remarks{d.config.Log.With("sandbox", spec.ID)},
		Vars: map[string]string{
			"HOME": driver.Home, "PWD": driver.Home, "USER": driver.User, "LOGNAME": driver.User, "SHELL": "/bin/bash", "LANG": "C.UTF-8",
			"PATH": "/usr/local/bin:/usr/bin:/bin", "E2B_SANDBOX": "true", "E2B_SANDBOX_ID": spec.ID, "E2B_TEMPLATE_ID": spec.Template,
		},
		Panicked: spec.Panicked,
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

func (d *Driver) ownSteps(dir string) []plan.Step {
	uid, gid := d.config.Operator.UID, d.config.Operator.GID
	passwd := fmt.Sprintf("root:x:0:0::/root:/bin/sh\n%s:x:%d:%d::%s:/bin/bash\nnobody:x:65534:65534::/:/bin/false\n", driver.User, uid, gid, driver.Home)
	group := fmt.Sprintf("%s:x:%d:\nroot:x:0:\nnogroup:x:65534:\n", driver.User, gid)
	return []plan.Step{
		{Op: plan.Bind, Source: filepath.Join(dir, "home"), Target: driver.Home},
		{Op: plan.Bind, Source: filepath.Join(dir, "tmp"), Target: "/tmp"},
		{Op: plan.Bind, Source: d.self, Target: driver.Helper, ReadOnly: true},
		{Op: plan.File, Target: "/etc/passwd", Data: []byte(passwd), ReadOnly: true},
		{Op: plan.File, Target: "/etc/group", Data: []byte(group), ReadOnly: true},
	}
}

// Remove implements driver.Driver.
func (d *Driver) Remove(id string) error { return fsutil.RemoveTree(filepath.Join(d.config.Dir, id)) }

// Stored implements driver.Driver.
func (d *Driver) Stored() (ids []string, err error) {
	entries, err := os.ReadDir(d.config.Dir)
	for _, entry := range entries {
		ids = append(ids, entry.Name())
	}
	return ids, err
}

// remarks logs the lines that paddock would print, which are escaped and bounded.
type remarks struct{ log *slog.Logger }

func (r remarks) Write(line []byte) (int, error) {
	r.log.Info("notice", "text", string(bytes.TrimPrefix(bytes.TrimSpace(line), []byte("paddock: "))))
	return len(line), nil
}
