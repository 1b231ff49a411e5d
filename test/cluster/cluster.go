//go:build linux

// Package cluster runs a real Kubernetes cluster of one node on a rig's machine.
// It has the machine's network, and namespaces and cgroups of its own; its files
// are in memory. It needs a suite that root runs.
package cluster

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	_ "embed"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"paddock/test/rig"
	"paddock/test/served"
)

const (
	// Namespace is where the shipped manifests put sandboxes.
	Namespace = "paddock-sandboxes"
	// Image has paddockd. PlainImage has the same root without it, and the variable PLAIN.
	Image, PlainImage = "localhost/paddock:latest", "localhost/plain:latest"
	// Runtime is a runtime handler beside the default. It is runc too, and adds its arguments to Marks.
	Runtime, Marks = "marked", dir + "/marked"
	// Volume is a folder on the node that anyone may write to.
	Volume = "/var/lib/volume"

	dir = "/run/cluster"
	// service is the API server's address for pods. With no kube-proxy, the node has it.
	service = "10.96.0.1"
)

var (
	//go:embed node.sh
	nodeScript string
	//go:embed images.sh
	imagesScript string
)

// Cluster is a running cluster, to which packaging/kubernetes/sandboxes.yaml has been applied.
type Cluster struct {
	// Kubeconfig is a file with the rights of the server's account, and no more.
	Kubeconfig string

	t    rig.TB
	m    *rig.Machine
	node *rig.Process
}

// Start returns once the node takes pods. The cluster ends with the test.
func Start(t rig.TB, m *rig.Machine) *Cluster {
	t.Helper()
	c := &Cluster{t: t, m: m}
	if os.Getuid() != 0 {
		t.Fatalf("a cluster needs a suite that is run by root")
	}
	if _, err := os.Stat(program("kubelet")); err != nil {
		t.Fatalf("%v; run `test/setup.sh kubernetes`", err)
	}
	c.writeKeys()
	m.Write(dir+"/image.sh", Shipped(t, "image.sh"))
	c.asRoot("sh", "-c", imagesScript, "images.sh", served.Binary(t)).Wait().OK()
	c.asRoot("ip", "address", "add", service+"/32", "dev", "lo").Wait().OK()
	c.Isolate(true)

	const enter = `for group; do echo $$ >"$group/cgroup.procs" || exit; done; exec unshare --cgroup sh node.sh ` + rig.MachineAddress + " " + service
	m.Write(dir+"/node.sh", nodeScript)
	node := c.command(append([]string{"sh", "-c", enter, "node"}, c.newCgroups()...)...)
	node.SysProcAttr.Cloneflags = syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWIPC | syscall.CLONE_NEWUTS
	c.node = m.StartCommand(node)
	t.Cleanup(func() {
		if c.node.Running() {
			c.node.Signal(syscall.SIGKILL)
		}
		c.node.Wait()
	})
	// Each stage has the rig's patience to itself.
	for _, stage := range []string{"containerd runs", "images are in", "API server listens", "API server is ready"} {
		c.node.Expect(stage)
	}
	c.Apply(Shipped(t, "sandboxes.yaml"))
	c.Await("the node takes pods", "True;", "get", "nodes", "-o", `jsonpath={.items[*].status.conditions[?(@.type=="Ready")].status};{.items[*].spec.taints}`)
	c.Await("the namespace has its account", "serviceaccount/default", "get", "-n", Namespace, "serviceaccounts", "-o", "name")
	c.Kubeconfig = m.Write("~/kubeconfig", kubeconfig(c.Kubectl("create", "token", "-n", "paddock", "paddockd", "--duration=24h").OK().Out()))
	return c
}

// For returns the same cluster, reporting to a subtest.
func (c *Cluster) For(t rig.TB) *Cluster {
	view := *c
	view.t, view.m = t, c.m.For(t)
	return &view
}

// Flags are those with which paddockd uses the cluster.
func (c *Cluster) Flags(more ...string) []string {
	return append([]string{"--driver", "kubernetes", "--kubeconfig", c.Kubeconfig, "--image", Image}, more...)
}

// Shipped returns a file of packaging/kubernetes.
func Shipped(t rig.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(rig.Source(), "packaging/kubernetes", name))
	if err != nil {
		t.Fatalf("%v", err)
	}
	return string(text)
}

// Kubectl runs kubectl as the cluster's administrator.
func (c *Cluster) Kubectl(args ...string) rig.Result {
	c.t.Helper()
	if !c.node.Running() {
		c.t.Fatalf("the cluster has ended:\n%s", c.node.Stderr())
	}
	return c.asRoot(append([]string{program("kubectl"), "--kubeconfig", "admin.conf"}, args...)...).Wait()
}

// Apply applies manifests.
func (c *Cluster) Apply(manifests string) {
	c.t.Helper()
	c.Kubectl("apply", "--validate=false", "--server-side", "-f", c.m.Write(dir+"/"+rand.Text()+".yaml", manifests)).OK()
}

// Await waits until kubectl prints just that.
func (c *Cluster) Await(what, output string, args ...string) {
	c.t.Helper()
	rig.Eventually(c.t, what, func() bool {
		result := c.Kubectl(args...)
		return result.Code == 0 && result.Out() == output
	})
}

// Pods names the pods in Namespace that a selector matches, but for those that are being deleted.
func (c *Cluster) Pods(selector string) []string {
	c.t.Helper()
	const names = `go-template={{range .items}}{{if not .metadata.deletionTimestamp}}{{.metadata.name}} {{end}}{{end}}`
	return strings.Fields(c.Kubectl("get", "pods", "-n", Namespace, "-l", selector, "-o", names).OK().Out())
}

func program(name string) string { return filepath.Join(rig.Tools(), "kubernetes/bin", name) }

func (c *Cluster) command(argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin:" + program(""), "HOME=" + dir}
	cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Setsid: true}
	return cmd
}

func (c *Cluster) asRoot(argv ...string) *rig.Process {
	c.t.Helper()
	return c.m.StartCommand(c.command(argv...))
}

func (c *Cluster) writeKeys() {
	c.t.Helper()
	ca, token := rig.NewCA(c.t), rand.Text()
	c.m.Write(dir+"/ca.pem", ca.PEM)
	c.m.Write(dir+"/tokens.csv", token+",admin,admin,system:masters\n")
	c.m.Write(dir+"/admin.conf", kubeconfig(token))
	c.writePair(ca.Issue(rig.MachineAddress, service))
}

func (c *Cluster) writePair(pair tls.Certificate) {
	c.t.Helper()
	key, err := x509.MarshalECPrivateKey(pair.PrivateKey.(*ecdsa.PrivateKey))
	c.check(err)
	c.m.Write(dir+"/cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]})))
	c.m.Write(dir+"/key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: key})))
}

func kubeconfig(token string) string {
	return fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "rig",
"clusters": [{"name": "rig", "cluster": {"server": "https://%s", "certificate-authority": "%s/ca.pem"}}],
"users": [{"name": "rig", "user": {"token": %q}}],
"contexts": [{"name": "rig", "context": {"cluster": "rig", "user": "rig"}}]}`, rig.MachineAddress, dir, token)
}

func (c *Cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("%v", err)
	}
}
