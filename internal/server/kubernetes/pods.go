//go:build linux

package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"paddock/internal/fault"
	"paddock/internal/policy"
	"paddock/internal/server/driver"
	"paddock/internal/server/kubernetes/pod"
)

const (
	// startPatience allows for a new node and the pull of an image.
	startPatience = 5 * time.Minute
	slowStart     = 15 * time.Second
	// linkTries allows for a container that has ended while the API still says that it runs.
	linkTries, linkPause = 20, 500 * time.Millisecond
)

// ErrNoRoom means that the cluster takes no more pods. That must not keep a server
// from the sandboxes that it has: their timeouts are what makes room.
var ErrNoRoom = errors.New("the cluster has no room for a pod")

// linked is a pod that was found to be isolated, with a guest that waits for its host.
type linked struct {
	*stream
	// trusted ends if that finding no longer counts.
	trusted context.Context
}

// makePod makes a pod and links to it. If it fails, no pod is left.
func (d *Driver) makePod(template *policy.Policy) (*linked, error) {
	p := d.newPod(template)
	d.mu.Lock()
	d.wanted[p.Name] = true
	d.mu.Unlock()
	l, err := d.link(p.Name, func(ctx context.Context) error { return d.api.create(ctx, p) })
	if err != nil {
		d.logFailure(d.removePod(p.Name))
	}
	// Only a pod that has run no command is believed about the others.
	return l, d.heed(err)
}

// link checks the policies, calls first, and starts a guest once the pod runs.
func (d *Driver) link(name string, first func(context.Context) error) (*linked, error) {
	ctx, cancel := context.WithTimeout(d.ctx, startPatience)
	defer cancel()
	trusted := d.trust()
	if err := d.checkPolicies(ctx); err != nil {
		return nil, err
	}
	if err := first(ctx); err != nil {
		return nil, err
	}
	for try := 1; ; try++ {
		if err := d.awaitRunning(ctx, name); err != nil {
			return nil, err
		}
		s := d.api.open(name, pod.Command(pod.Link, d.probes...))
		verdict, err := s.firstLine(ctx)
		if err == nil {
			if err = judgeVerdict(verdict); err == nil {
				return &linked{s, trusted}, nil
			}
			try = linkTries
		}
		if s.abandon(); try == linkTries || ctx.Err() != nil {
			return nil, err
		}
		time.Sleep(linkPause)
	}
}

func (d *Driver) awaitRunning(ctx context.Context, name string) error {
	// Much that holds a pod up is told only in events, which the server may not read.
	defer time.AfterFunc(slowStart, func() { d.config.Log.Warn("a pod is slow to start", "pod", name, "fix", d.describeRemedy(name)) }).Stop()
	for waiting := "it is not scheduled"; ; {
		p, err := d.api.get(ctx, name)
		switch {
		case ctx.Err() != nil:
			return fault.New(fmt.Sprintf("the pod %s did not start: %s", name, waiting), d.describeRemedy(name))
		case apierrors.IsNotFound(err):
			return driver.ErrLost
		case err != nil:
			return err
		}
		if waiting, err = holdUp(p); waiting == "" || err != nil {
			return err
		}
		d.mu.Lock()
		hurried := d.hurried
		d.mu.Unlock()
		if hurried && unscheduled(p) != "" {
			return fmt.Errorf("%w: %s", ErrNoRoom, waiting)
		}
		changes, err := d.api.changes(ctx, p)
		if err == nil {
			<-changes.ResultChan()
			changes.Stop()
		} else if ctx.Err() == nil {
			return err
		}
	}
}

func (d *Driver) describeRemedy(name string) string {
	return fmt.Sprintf("see `kubectl events -n %s --for pod/%s`", d.api.namespace, name)
}

// isOver reports whether a pod will never run again. Its files go with it.
func isOver(p *core.Pod) bool {
	return p.DeletionTimestamp != nil || p.Status.Phase == core.PodFailed || p.Status.Phase == core.PodSucceeded
}

// holdUp says what a pod waits for, or "" if it runs. It fails where waiting is of no use.
func holdUp(p *core.Pod) (string, error) {
	if isOver(p) {
		return "", fmt.Errorf("%w: the pod %s has ended: %s", driver.ErrLost, p.Name, fault.Escape(p.Status.Reason+" "+p.Status.Message))
	}
	_, used := p.Labels[sandboxLabel]
	for _, status := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		state, last := status.State, status.LastTerminationState.Terminated
		switch {
		case state.Running != nil && status.Name == containerName:
			return "", nil
		case last != nil && !used:
			return "", fault.New(fmt.Sprintf("a container of the image %s ended: %s", status.Image, fault.Escape(last.Reason+" "+last.Message)),
				"build --image with packaging/kubernetes/image.sh, and allow a template 64M of memory at least")
		case state.Waiting != nil && isHopeless(state.Waiting.Reason):
			return "", fault.New(fmt.Sprintf("cannot run the image %s: %s", status.Image, fault.Escape(state.Waiting.Reason+" "+state.Waiting.Message)),
				"push the image to a registry, or import it on each node")
		}
	}
	return cmp.Or(unscheduled(p), "its container is being made"), nil
}

// unscheduled is the scheduler's reason for passing a pod over, or "".
func unscheduled(p *core.Pod) string {
	for _, condition := range p.Status.Conditions {
		if condition.Type == core.PodScheduled && condition.Status == core.ConditionFalse {
			return condition.Reason + ": " + condition.Message
		}
	}
	return ""
}

func isHopeless(reason string) bool {
	return slices.Contains([]string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError"}, reason)
}

// removePod gives a pod up. If the cluster cannot be told now, a later round of tidy does it.
func (d *Driver) removePod(name string) error {
	d.mu.Lock()
	delete(d.wanted, name)
	d.mu.Unlock()
	return d.api.remove(context.Background(), name)
}

func (d *Driver) logFailure(err error) {
	if err != nil && !errors.Is(err, context.Canceled) {
		d.config.Log.Error("cluster", "error", err, "fix", fault.Remedy(err))
	}
}
