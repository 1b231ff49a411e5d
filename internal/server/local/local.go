// Package local is the driver that keeps sandboxes on the server's own machine,
// in the boundary that each template names. The server supervises them all, so their processes
// end with it; their files stay.
package local

import (
	"os"
	"path/filepath"
	"runtime"
	"time"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/plan"
	"paddock/internal/sandbox"
	"paddock/internal/server/driver"
	"paddock/internal/server/hosted"
)

// Config is the operator's choices.
type Config struct {
	hosted.Config
	// Dir holds a folder for each sandbox.
	Dir string
}

// Driver is a driver.Driver.
type Driver struct {
	config Config
	host   *hosted.Host
	self   string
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
	host, err := hosted.New(config.Config)
	return &Driver{config, host, self}, err
}

// Templates implements driver.Driver.
func (d *Driver) Templates() map[string]driver.Resources { return d.host.Resources(runtime.NumCPU()) }

// Start implements driver.Driver.
func (d *Driver) Start(spec driver.Spec) (driver.Box, error) {
	dir := filepath.Join(d.config.Dir, spec.ID)
	box, err := d.host.Start(spec, hosted.Place{
		Disk: func() (int64, error) { return hosted.TreeSize(dir) }, DiskEvery: time.Second,
		Start: func(options sandbox.HostedOptions) (*sandbox.Hosted, error) {
			for _, name := range []string{"home", "tmp"} {
				if err := os.MkdirAll(filepath.Join(dir, name), 0o700); err != nil {
					return nil, err
				}
			}
			options.Own, options.Vars["PATH"] = d.ownSteps(dir), "/usr/local/bin:/usr/bin:/bin"
			return sandbox.StartHosted(options)
		},
	})
	if err != nil {
		return nil, err
	}
	return box, nil
}

func (d *Driver) ownSteps(dir string) []plan.Step {
	passwd, group := hosted.Accounts(d.config.Operator.UID, d.config.Operator.GID)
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
