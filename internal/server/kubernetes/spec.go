//go:build linux

package kubernetes

import (
	"cmp"
	"crypto/rand"
	"math"
	mathrand "math/rand/v2"
	"strings"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"paddock/internal/netns"
	"paddock/internal/policy"
	"paddock/internal/server/hosted"
	"paddock/internal/server/kubernetes/pod"
)

const (
	// ownerLabel names the state that a pod belongs to. A warm pod has no sandboxLabel.
	ownerLabel, sandboxLabel = "paddock/owner", "paddock/sandbox"
	containerName            = "sandbox"

	// Each pod has a user of its own, since the kernel counts processes and inotify instances by user.
	firstUID, lastUID = 1 << 30, 1<<31 - 1
)

// newPod returns a pod for a template, with a new name. It meets the "restricted" Pod Security Standard.
func (d *Driver) newPod(template *policy.Policy) *core.Pod {
	uid := firstUID + mathrand.IntN(lastUID-firstUID)
	passwd, group := hosted.Accounts(uid, uid)
	p := &core.Pod{
		ObjectMeta: meta.ObjectMeta{
			Name:        "sandbox-" + strings.ToLower(rand.Text()[:16]),
			Labels:      d.labels(),
			Annotations: map[string]string{"paddock/passwd": passwd, "paddock/group": group},
		},
		Spec: core.PodSpec{
			AutomountServiceAccountToken: new(false),
			EnableServiceLinks:           new(false),
			// A container that the kernel ends for its memory comes back with its files.
			RestartPolicy:                 core.RestartPolicyAlways,
			TerminationGracePeriodSeconds: new(int64(1)),
			Hostname:                      "sandbox",
			DNSPolicy:                     core.DNSNone,
			DNSConfig:                     &core.PodDNSConfig{Nameservers: strings.Fields(netns.ResolvConf)[1:]},
			SecurityContext: &core.PodSecurityContext{
				RunAsNonRoot: new(true), RunAsUser: new(int64(uid)), RunAsGroup: new(int64(uid)),
				SeccompProfile: &core.SeccompProfile{Type: core.SeccompProfileTypeRuntimeDefault},
				// The guest answers DNS, HTTP and HTTPS on the loopback.
				Sysctls: []core.Sysctl{{Name: "net.ipv4.ip_unprivileged_port_start", Value: "0"}},
			},
			Volumes: d.volumes(),
		},
	}
	if class := d.config.runtimeClass(template); class != "" {
		p.Spec.RuntimeClassName = &class
	}
	image := cmp.Or(template.Image.Value, d.config.Image)
	mounts := []core.VolumeMount{
		{Name: "home", MountPath: pod.Homes}, {Name: "tmp", MountPath: pod.Temporary}, {Name: "ca", MountPath: pod.CADir},
		{Name: "accounts", MountPath: "/etc/passwd", SubPath: "passwd", ReadOnly: true},
		{Name: "accounts", MountPath: "/etc/group", SubPath: "group", ReadOnly: true},
	}
	if image != d.config.Image {
		p.Spec.Volumes = append(p.Spec.Volumes, emptyDir("bin", core.EmptyDirVolumeSource{}))
		p.Spec.InitContainers = []core.Container{
			newContainer("install", d.config.Image, pod.Install, template, core.VolumeMount{Name: "bin", MountPath: pod.InstallDir}),
		}
		mounts = append(mounts, core.VolumeMount{Name: "bin", MountPath: pod.BinDir, ReadOnly: true})
	}
	p.Spec.Containers = []core.Container{newContainer(containerName, image, pod.Keep, template, mounts...)}
	return p
}

func (d *Driver) labels() map[string]string {
	return map[string]string{"app.kubernetes.io/managed-by": "paddockd", ownerLabel: d.owner}
}

func (d *Driver) volumes() []core.Volume {
	// Kubelet evicts a pod beyond this, files and all, so it lies well above the limit that the server holds.
	kept := core.EmptyDirVolumeSource{SizeLimit: bytesOf(2*d.config.Disk + 1<<30)}
	annotation := func(name string) core.DownwardAPIVolumeFile {
		return core.DownwardAPIVolumeFile{Path: name, FieldRef: &core.ObjectFieldSelector{FieldPath: "metadata.annotations['paddock/" + name + "']"}}
	}
	return []core.Volume{
		emptyDir("home", kept), emptyDir("tmp", kept),
		emptyDir("ca", core.EmptyDirVolumeSource{Medium: core.StorageMediumMemory, SizeLimit: bytesOf(16 << 20)}),
		{Name: "accounts", VolumeSource: core.VolumeSource{
			DownwardAPI: &core.DownwardAPIVolumeSource{Items: []core.DownwardAPIVolumeFile{annotation("passwd"), annotation("group")}},
		}},
	}
}

func emptyDir(name string, source core.EmptyDirVolumeSource) core.Volume {
	return core.Volume{Name: name, VolumeSource: core.VolumeSource{EmptyDir: &source}}
}

func bytesOf(size int64) *resource.Quantity { return resource.NewQuantity(size, resource.BinarySI) }

func newContainer(name, image, role string, template *policy.Policy, mounts ...core.VolumeMount) core.Container {
	// A request that is left out is the limit. A node that is short of memory evicts
	// first the pods that use more than they asked for.
	resources := core.ResourceRequirements{Limits: core.ResourceList{}}
	if memory := template.Limits.Memory.Value; memory > 0 {
		resources.Limits[core.ResourceMemory] = *bytesOf(memory)
	}
	if cpus := template.Limits.CPUs.Value; cpus > 0 {
		resources.Limits[core.ResourceCPU] = *resource.NewMilliQuantity(int64(math.Ceil(1000*cpus)), resource.DecimalSI)
	} else {
		resources.Requests = core.ResourceList{core.ResourceCPU: resource.MustParse("50m")}
	}
	return core.Container{
		Name: name, Image: image, ImagePullPolicy: core.PullIfNotPresent, Command: pod.Command(role), WorkingDir: "/",
		Resources: resources, VolumeMounts: mounts, TerminationMessagePolicy: core.TerminationMessageFallbackToLogsOnError,
		SecurityContext: &core.SecurityContext{
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities: &core.Capabilities{Drop: []core.Capability{"ALL"}},
		},
	}
}
