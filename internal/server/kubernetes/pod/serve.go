//go:build linux

package pod

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"paddock/internal/fsutil"
	"paddock/internal/guest/confine"
	"paddock/internal/limits"
	"paddock/internal/link"
	"paddock/internal/plan"
	"paddock/internal/server/driver"
	"paddock/internal/server/hosted"
)

// The gauges that the server reads. Load is processor time in nanoseconds and
// then memory; Disk is one figure. Sizes are in bytes.
const (
	Load = "load"
	Disk = "disk"
)

func serve() error {
	target := limits.Target{PID: os.Getpid(), Begun: true}
	if shared, err := os.Open("/dev/shm"); err == nil {
		target.Scratch = []*os.File{shared}
	}
	// It only measures: the limits are the container's.
	meter, err := limits.Start(limits.Limits{}, target, func(limits.Breach) {})
	if err != nil {
		return err
	}
	// A kernel with no Landlock may be gVisor's. The pod is the wall in any case.
	features := plan.Features{LandlockABI: confine.LandlockABI()}
	return link.Guest{
		Prepare: prepare, Env: withImage, Features: &features,
		Unconfined: features.LandlockABI == 0, SignalResizes: features.LandlockABI == 0,
		Gauge: func(name string) ([]int64, error) {
			if name == Load {
				cpu, memory := meter.Usage()
				return []int64{int64(cpu), memory}, nil
			}
			homes, err := hosted.TreeSize(Homes)
			temporary, other := hosted.TreeSize(Temporary)
			return []int64{homes + temporary}, errors.Join(err, other)
		},
	}.ServeStdio()
}

// prepare runs when no command does, so what earlier ones left cannot change under it.
func prepare(layout plan.Layout, _ []byte) error {
	// The volume is root's, and tools want a home that is the user's.
	if err := os.Mkdir(driver.Home, 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	left, err := os.ReadDir(CADir)
	for _, entry := range left {
		err = errors.Join(err, fsutil.RemoveTree(filepath.Join(CADir, entry.Name())))
	}
	for _, step := range layout.Steps {
		if step.Op != plan.File || filepath.Dir(step.Target) != CADir {
			return fmt.Errorf("a pod cannot be given %s", step.Target)
		}
		err = errors.Join(err, os.WriteFile(step.Target, step.Data, 0o444))
	}
	return err
}

// withImage adds the image's variables, PATH among them, under a command's.
func withImage(env []string) []string {
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		isSet := slices.ContainsFunc(env, func(v string) bool { return strings.HasPrefix(v, name+"=") })
		if !isSet && !strings.HasPrefix(name, "KUBERNETES_") {
			env = append(env, variable)
		}
	}
	return env
}
