//go:build linux

// Package vm is the boundary made of a Linux virtual machine under QEMU. The
// machine has no network card and no disk: one serial port leads to the
// supervisor, and its root is the plan's, served over virtiofs.
package vm

import (
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/boundary"
	"paddock/internal/boundary/engine"
	"paddock/internal/fault"
	"paddock/internal/plan"
)

const (
	kernelPath    = engine.Own + "/kernel"
	initramfsPath = engine.Own + "/initramfs"
	filesSocket   = engine.Temp + "/files"
	filesTag      = "root"

	// emulatedPatience allows for a boot that is ten times slower, on a busy host.
	emulatedPatience = 3 * time.Minute
)

// Kind returns the boundary's entry.
func Kind() boundary.Kind {
	return boundary.Kind{
		Name: "vm",
		Lacks: []boundary.Lack{
			{Ability: boundary.Image, Effect: "it shows the host's system folders, and no image"},
			{Ability: boundary.Limits, Effect: "only time can be limited; the machine has half of the host's memory, up to 8 GiB"},
			{Ability: boundary.HostSockets, Effect: "its kernel has no way to the host's sockets"},
			{Ability: boundary.Devices, Effect: "its kernel has none of the host's devices"},
			{Ability: boundary.Learn, Effect: "the host cannot watch its system calls"},
			{Ability: boundary.HostProcesses, Effect: "the host sees QEMU, not the processes inside"},
			{Ability: boundary.SharedInput, Effect: "input is read ahead of the command"},
			{Ability: boundary.PortHints, Effect: "a connection to a port of the host's loopback is refused without a hint"},
			{Ability: boundary.OtherUser, Effect: "commands run as you"},
			{Ability: boundary.AsRoot, Effect: "root cannot start it"},
			{Ability: boundary.Renames, Effect: "a rename into or out of a folder that holds a hidden or protected file fails, as between disks"},
		},
		New: newBoundary,
	}
}

// parts is what a machine is made of.
type parts struct {
	boundary.Request
	board       board
	qemu, files engine.Program
	kernel      kernel
	// emulated says why KVM is not used, if it is not.
	emulated string
}

// board is what differs between architectures.
type board struct{ qemu, qemuPackage, machine, console string }

func boardFor(arch string) board {
	if arch == "arm64" {
		return board{"qemu-system-aarch64", "qemu-system-arm", "virt,gic-version=max", "ttyAMA0"}
	}
	return board{"qemu-system-x86_64", "qemu-system-x86", "q35,sata=off,smbus=off,smm=off,vmport=off,i8042=off", "ttyS0"}
}

func newBoundary(r boundary.Request) (boundary.Boundary, error) {
	p := parts{Request: r, board: boardFor(runtime.GOARCH)}
	var err error
	if p.qemu, err = engine.Find(r.Env, "PADDOCK_QEMU", "install QEMU (Debian and Ubuntu: apt install "+p.board.qemuPackage+")",
		"/usr/bin/"+p.board.qemu, "/usr/local/bin/"+p.board.qemu); err != nil {
		return nil, err
	}
	if p.files, err = engine.Find(r.Env, "PADDOCK_VIRTIOFSD", "install it (Debian 12: apt install qemu-system-common; later ones: apt install virtiofsd)",
		"/usr/libexec/virtiofsd", "/usr/lib/virtiofsd", bundledServer); err != nil {
		return nil, err
	}
	if p.kernel, err = findKernel(r.Env.Get(kernelVar)); err != nil {
		return nil, err
	}
	e := engine.Engine{
		Name:   "QEMU",
		Remedy: "try again with " + accelVar + "=tcg, or with another kernel in " + kernelVar + ", or use --boundary gvisor",
		// A kernel without Landlock fails the start only if the policy needs it.
		Guest: plan.Features{LandlockABI: 2},
	}
	switch accel := r.Env.Get(accelVar); accel {
	case "":
		p.emulated = whyNoKVM()
	case "tcg":
		p.emulated = accelVar + " asks for it"
	default:
		return nil, fault.New(fmt.Sprintf("%s is %q", accelVar, accel), "set it to tcg for emulation, or unset it")
	}
	if e.Prepare = p.start; p.emulated != "" {
		e.Patience = emulatedPatience
		e.Remedy = "try again on a less busy machine, or with another kernel in " + kernelVar + ", or use --boundary gvisor"
	}
	return e, nil
}

func (p parts) start(layout plan.Layout) (engine.Start, error) {
	self, err := os.Executable()
	if err != nil {
		return engine.Start{}, err
	}
	initramfs, err := cachedInitramfs(p.Env.CacheDir(), p.kernel, self)
	if err != nil {
		return engine.Start{}, err
	}
	keeper := engine.Own + "/" + KeeperName
	steps := slices.Concat(p.qemu.Steps, p.files.Steps, []plan.Step{
		engine.Show(self, keeper), engine.Show(p.kernel.image, kernelPath), engine.Show(initramfs, initramfsPath),
	})
	if p.emulated == "" {
		steps = append(steps, plan.Step{Op: plan.Bind, Source: kvmDevice, Target: kvmDevice, Device: true})
	} else {
		p.Notef("the virtual machine is emulated, and many times slower than with KVM: %s", p.emulated)
	}
	hostname, _ := os.Hostname() // the guest can do without
	setup, err := json.Marshal(account{UID: os.Geteuid(), GID: os.Getegid(), Hostname: hostname})
	return engine.Start{Argv: slices.Concat([]string{keeper}, p.serverArgs(), []string{"--"}, p.qemuArgs()), Steps: steps, Setup: setup}, err
}

// bundledServer is the virtiofsd that came with QEMU until version 8. The one
// that replaced it has other options.
const bundledServer = "/usr/lib/qemu/virtiofsd"

func (p parts) serverArgs() []string {
	if p.files.OnHost != bundledServer {
		// It offers chroot only to root, and its own mount namespace would miss later mounts.
		return []string{
			p.files.Path, "--fd=3", "--shared-dir=" + engine.Root, "--sandbox=none", "--cache=auto", "--announce-submounts",
			"--inode-file-handles=never", "--rlimit-nofile=0", "--log-level=error",
		}
	}
	return []string{
		p.files.Path, "--fd=3", "--rlimit-nofile=0", "-o", "source=" + engine.Root, "-o", "sandbox=chroot", "-o", "log_level=err",
		// Contents are cached, but each use of a name asks the host, which changes the same files.
		"-o", "cache=auto", "-o", "timeout=0", "-o", "announce_submounts",
		// So that a file's mode binds it as it binds the user.
		"-o", "modcaps=-dac_override:-fowner:-chown:-mknod:-setfcap",
	}
}

func (p parts) qemuArgs() []string {
	accel, cpu, cpus, megabytes := "kvm", "host", runtime.NumCPU(), memory()
	if p.emulated != "" {
		// Each processor and each gigabyte lengthens an emulated boot.
		accel, cpu, cpus, megabytes = "tcg", "max", 1, min(megabytes, 2<<10)
	}
	size := strconv.Itoa(megabytes) + "M"
	return []string{
		p.qemu.Path, "-nodefaults", "-no-user-config", "-display", "none", "-nic", "none", "-no-reboot",
		"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
		"-machine", p.board.machine + ",memory-backend=memory", "-accel", accel, "-cpu", cpu, "-smp", strconv.Itoa(cpus),
		"-m", size, "-object", "memory-backend-memfd,id=memory,share=on,size=" + size,
		"-kernel", kernelPath, "-initrd", initramfsPath,
		"-append", "console=" + p.board.console + " loglevel=1 panic=-1 no_timer_check cryptomgr.notests rdinit=/" + GuestName,
		"-chardev", "file,id=console,path=/dev/stderr,append=on", "-serial", "chardev:console",
		"-chardev", "socket,id=files,path=" + filesSocket, "-device", "vhost-user-fs-pci,chardev=files,tag=" + filesTag,
		"-chardev", "socket,id=link,fd=3", "-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=link,nr=1",
	}
}

// memory returns the machine's size in MiB. The host pays only for what is touched.
func memory() int {
	var host unix.Sysinfo_t
	_ = unix.Sysinfo(&host) // it fails only for a bad address
	return min(max(int(host.Totalram*uint64(host.Unit)>>20)/2, 512), 8<<10)
}
