package rig

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// UseEngine gives the machine a container engine of its own, "docker" or "podman",
// and has paddock choose it. Docker's daemon is root's; Podman is rootless unless
// the user is root. Both need a suite that root runs.
func (m *Machine) UseEngine(name string) {
	m.t.Helper()
	if os.Getuid() != 0 {
		m.t.Fatalf("a container engine needs a suite that is run by root")
	}
	m.Setenv("PADDOCK_ENGINE", name)
	cgroup := "paddock-rig-" + rand.Text()
	m.t.Cleanup(func() {
		Eventually(m.t, "the engine's cgroups go", func() bool { return removeCgroups(cgroup) })
	})
	if name == "docker" {
		m.startDocker(cgroup)
		return
	}
	ids := fmt.Sprintf("%s:%d:65536\n", User, 1<<20)
	m.Write("/etc/subuid", ids)
	m.Write("/etc/subgid", ids)
	m.Write("/etc/containers/storage.conf", `[storage]
driver = "vfs"
runroot = "/run/containers"
graphroot = "/var/tmp/containers"
rootless_storage_path = "/var/tmp/containers"
`)
	m.Write("/etc/containers/containers.conf", `[containers]
default_ulimits = []
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
[network]
network_backend = "cni"
network_config_dir = "/var/tmp/networks"
`)
	m.t.Cleanup(func() {
		// This ends the process that holds rootless Podman's namespaces.
		m.Exec("podman", "rm", "--all", "--force", "--time=0")
		m.Exec("podman", "system", "migrate")
	})
}

// startDocker keeps all of the daemon's files in the machine's own /run and /var/tmp.
func (m *Machine) startDocker(cgroup string) {
	m.t.Helper()
	m.Write("/etc/docker/daemon.json", "{}")
	// The containerd that dockerd would start makes folders in the real /opt.
	config := m.Write("/etc/containerd/config.toml", "root = '/var/tmp/containerd'\ndisabled_plugins = ['cri', 'opt']\n")
	m.startDaemon("successfully booted", "/usr/bin/containerd", "--config", config)
	m.startDaemon("API listen on", "/usr/sbin/dockerd", "--containerd=/run/containerd/containerd.sock",
		"--iptables=false", "--ip-forward=false", "--bridge=none", "--storage-driver=vfs", "--data-root=/var/tmp/docker",
		"--cgroup-parent=/"+cgroup, "--exec-opt=native.cgroupdriver=cgroupfs", fmt.Sprint("--group=", m.GID))
}

// startDaemon runs a program as root until the test ends, and waits for it to say ready.
func (m *Machine) startDaemon(ready string, argv ...string) {
	m.t.Helper()
	daemon := exec.Command(argv[0], argv[1:]...)
	daemon.Env, daemon.SysProcAttr = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"}, &syscall.SysProcAttr{Setsid: true}
	p := m.StartCommand(daemon)
	m.t.Cleanup(func() {
		p.Signal(syscall.SIGTERM)
		p.Wait()
	})
	Eventually(m.t, argv[0]+" is ready", func() bool {
		select {
		case <-p.done:
			m.t.Fatalf("%s ended:\n%s", argv[0], p.Stderr())
		default:
		}
		return strings.Contains(p.Stderr(), ready)
	})
}

func removeCgroups(name string) bool {
	var left []string
	for _, pattern := range []string{"/*/" + name, "/" + name} {
		tops, _ := filepath.Glob("/sys/fs/cgroup" + pattern)
		for _, top := range tops {
			children, _ := filepath.Glob(top + "/*/cgroup.procs")
			for _, child := range children {
				left = append(left, filepath.Dir(child))
			}
			left = append(left, top)
		}
	}
	return len(slices.DeleteFunc(left, func(dir string) bool { return syscall.Rmdir(dir) == nil })) == 0
}

// DaemonMakesNamespaces reports whether sandboxes start whatever their caller may not do.
func DaemonMakesNamespaces() bool {
	return Boundary() == "container" && os.Getenv("PADDOCK_ENGINE") != "podman"
}
