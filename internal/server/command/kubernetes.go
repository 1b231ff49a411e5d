package command

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"paddock/internal/fault"
	"paddock/internal/server/driver"
	"paddock/internal/server/hosted"
	"paddock/internal/server/kubernetes"
)

const maxPool = 1000

type clusterOptions struct {
	flags                        *pflag.FlagSet
	kubeconfig, namespace, image string
	classes, probes              []string
	pool                         int
}

func (o *clusterOptions) addFlags(to *pflag.FlagSet) {
	o.flags = pflag.NewFlagSet("kubernetes", pflag.ContinueOnError)
	o.flags.StringVar(&o.kubeconfig, "kubeconfig", "", "kubernetes: the `file` that names the cluster (default as for kubectl, or the pod's account)")
	o.flags.StringVar(&o.namespace, "namespace", "paddock-sandboxes", "kubernetes: the `namespace` of the sandboxes")
	o.flags.StringVar(&o.image, "image", "", "kubernetes: the `image` that has this paddockd")
	o.flags.StringArrayVar(&o.classes, "runtime-class", nil, "kubernetes: the pods' runtime `class`, or BOUNDARY=CLASS for templates with gvisor or vm")
	o.flags.StringArrayVar(&o.probes, "probe", nil, "kubernetes: one more `address:port` that pods must not reach")
	o.flags.IntVar(&o.pool, "pool", 2, "kubernetes: how many `pods` of each template are kept ready")
	to.AddFlagSet(o.flags)
}

// checkUnused fails if the flags or the state are meant for a cluster.
func (o clusterOptions) checkUnused(state string) (err error) {
	if _, failure := os.Stat(filepath.Join(state, kubernetes.StateFile)); failure == nil {
		err = fault.New("the sandboxes of "+state+" are in a cluster", "use --driver kubernetes, or give --state another folder")
	}
	o.flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			err = fault.New(fmt.Sprintf("--%s is for a cluster", flag.Name), "add --driver kubernetes")
		}
	})
	return err
}

func (o clusterOptions) newDriver(ctx context.Context, common hosted.Config, state string) (driver.Driver, error) {
	switch local, _ := os.ReadDir(filepath.Join(state, localDir)); {
	case o.image == "":
		return nil, fault.New("the kubernetes driver needs --image", "build one with packaging/kubernetes/image.sh")
	case o.pool < 0 || o.pool > maxPool:
		return nil, fault.New(fmt.Sprintf("--pool is %d", o.pool), fmt.Sprintf("give a number from 0 to %d", maxPool))
	case len(local) > 0:
		return nil, fault.New(state+" has sandboxes of the local driver", "kill them first, or give --state another folder")
	}
	config := kubernetes.Config{Config: common, State: state, Kubeconfig: o.kubeconfig, Namespace: o.namespace, Image: o.image, Pool: o.pool}
	var err error
	if config.RuntimeClasses, err = kubernetes.ParseRuntimeClasses(o.classes); err != nil {
		return nil, err
	}
	if config.Probes, err = kubernetes.ParseProbes(o.probes); err != nil {
		return nil, err
	}
	d, err := kubernetes.New(ctx, config)
	if err != nil {
		return nil, err
	}
	stored, _ := d.Stored() // it asks nothing of the cluster
	if err := tryTemplates(d); len(stored) > 0 && errors.Is(err, kubernetes.ErrNoRoom) {
		// Each pod's isolation is still tried before its use.
		common.Log.Warn("the templates were not tried", "error", err)
	} else if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	d.Maintain()
	return d, nil
}
