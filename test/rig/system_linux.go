package rig

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// needOwn does nothing: here a machine has its own of everything.
func (*Machine) needOwn(string) {}

// furnish writes the machine's /etc, and makes its world.
func (m *Machine) furnish() {
	m.t.Helper()
	m.addAccount()
	// A login shell sets PATH anew, and would still find an installed paddock.
	m.Write("/etc/profile.d/paddock.sh", "PATH=$PATH:"+filepath.Dir(Binary())+"\n")
	m.World = newWorld(m)
}

func (m *Machine) addAccount() {
	m.t.Helper()
	passwd := fmt.Sprintf("%s:x:%d:%d:Test User:%s:/bin/bash\n", User, m.UID, m.GID, m.Home)
	m.Write("/etc/passwd", passwd+"root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534::/nonexistent:/bin/false\n")
	m.Write("/etc/group", fmt.Sprintf("%s:x:%d:\nroot:x:0:\ntty:x:5:\nnogroup:x:65534:\n", User, m.GID))
}

func newWorld(m *Machine) *World {
	m.t.Helper()
	w := &World{m: m, CA: NewCA(m.t), last: netip.MustParseAddr("203.0.113.9")}
	w.hosts = map[string][]netip.Addr{"localhost": {netip.MustParseAddr("127.0.0.1")}}
	w.CAFile = m.Write("/etc/ssl/certs/test-ca.pem", w.CA.PEM)
	m.Write("/etc/ssl/certs/ca-certificates.crt", w.CA.PEM)
	m.Write("/etc/resolv.conf", "nameserver "+RouterAddress+"\n")
	m.Write("/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n")
	m.Write("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\nservices: files\nprotocols: files\n")

	var socket net.PacketConn
	m.check(within(m.kernel.world, func() (err error) {
		socket, err = net.ListenPacket("udp", RouterAddress+":53")
		return err
	}))
	m.t.Cleanup(func() { _ = socket.Close() })
	go w.serveDNS(socket)
	return w
}

// FreePort returns a port that nothing on the machine uses. It lies below the
// range that the kernel hands out, and no other test shares the machine's ports.
func (m *Machine) FreePort() int { return 20000 + int(m.World.ports.Add(1)) }

func mapToRoot(attributes *syscall.SysProcAttr) {
	attributes.Cloneflags = unix.CLONE_NEWUSER
	attributes.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
	attributes.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
}

// Mount mounts a file system on the machine. With no kind, it shows source at target too.
func (m *Machine) Mount(source, target, kind, options string) {
	m.t.Helper()
	var flags uintptr
	if kind == "" {
		flags = unix.MS_BIND
	}
	m.Admin(func() error { return unix.Mount(source, target, kind, flags, options) })
}

// showTools brings back tools that lie under a folder such as /tmp, of which
// the machine has its own.
func (m *Machine) showTools() {
	m.t.Helper()
	tree, err := unix.OpenTree(unix.AT_FDCWD, Tools(), unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	m.check(err)
	defer unix.Close(tree)
	m.Admin(func() error {
		return errors.Join(os.MkdirAll(Tools(), 0o755),
			unix.MoveMount(tree, "", unix.AT_FDCWD, Tools(), unix.MOVE_MOUNT_F_EMPTY_PATH))
	})
}

// systemPath is a machine's PATH, after paddock's own folder. The caller's PATH
// may lead into a home that the test user cannot enter.
var systemPath = []string{"/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin"}
