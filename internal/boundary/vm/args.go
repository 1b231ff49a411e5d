//go:build linux

package vm

import (
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// board is what differs between architectures.
type board struct{ qemu, qemuPackage, machine, console, emulatedCPU string }

func boardFor(arch string) board {
	if arch == "arm64" {
		return board{"qemu-system-aarch64", "qemu-system-arm", "virt,gic-version=max", "ttyAMA0", "max"}
	}
	// Told that they are fast, programs copy memory with instructions that are
	// emulated a byte at a time. A fifth level of page tables slows every miss.
	return board{"qemu-system-x86_64", "qemu-system-x86", "q35,sata=off,smbus=off,smm=off,vmport=off,i8042=off", "ttyS0", "max,-erms,-fsrm,-la57"}
}

// bundledServer is the virtiofsd that came with QEMU until version 8. The one
// that replaced it has other options.
const bundledServer = "/usr/lib/qemu/virtiofsd"

func (p parts) serverArgs(root string) []string {
	if p.files.OnHost != bundledServer {
		// It offers chroot only to root, and its own mount namespace would miss later mounts.
		return []string{
			p.files.Path, "--fd=3", "--shared-dir=" + root, "--sandbox=none", "--cache=auto", "--announce-submounts",
			"--inode-file-handles=never", "--rlimit-nofile=0", "--log-level=error",
		}
	}
	return []string{
		p.files.Path, "--fd=3", "--rlimit-nofile=0", "-o", "source=" + root, "-o", "sandbox=chroot", "-o", "log_level=err",
		// Contents are cached, but each use of a name asks the host, which changes the same files.
		"-o", "cache=auto", "-o", "timeout=0", "-o", "announce_submounts",
		// So that a file's mode binds it as it binds the user.
		"-o", "modcaps=-dac_override:-fowner:-chown:-mknod:-setfcap",
	}
}

func (p parts) qemuArgs(image, initramfs string) []string {
	accel, cpu, cpus, megabytes := "kvm", "host", runtime.NumCPU(), memory()
	if p.emulated != "" {
		// Each processor and each gigabyte lengthens an emulated boot.
		accel, cpu, cpus, megabytes = "tcg", p.board.emulatedCPU, 1, min(megabytes, 2<<10)
	}
	// Only a server lets this limit through, and measures the rest from outside.
	if p.Policy != nil && p.Policy.Limits.Memory.Value > 0 {
		megabytes = max(int(p.Policy.Limits.Memory.Value>>20), 256)
	}
	size := strconv.Itoa(megabytes) + "M"
	return []string{
		p.qemu.Path, "-nodefaults", "-no-user-config", "-display", "none", "-nic", "none", "-no-reboot",
		"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
		"-machine", p.board.machine + ",memory-backend=memory", "-accel", accel, "-cpu", cpu, "-smp", strconv.Itoa(cpus),
		"-m", size, "-object", "memory-backend-memfd,id=memory,share=on,size=" + size,
		"-kernel", image, "-initrd", initramfs, "-append", p.commandLine(),
		"-chardev", "file,id=console,path=/dev/stderr,append=on", "-serial", "chardev:console",
		"-chardev", "socket,id=files,path=" + filesSocket, "-device", "vhost-user-fs-pci,chardev=files,tag=" + filesTag,
	}
}

// linkArgs add the serial port that leads to the supervisor.
func linkArgs() []string {
	return []string{"-chardev", "socket,id=link,fd=3", "-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=link,nr=1"}
}

func (p parts) commandLine() string {
	words := []string{
		"console=" + p.board.console, "loglevel=1", "panic=-1", "no_timer_check", "cryptomgr.notests", "8250.nr_uarts=1", "rdinit=/" + GuestName,
		// These set up what only root could use, and a congestion control that the loopback
		// has no need of. A kernel that lacks one passes over its name.
		"initcall_blacklist=btf_vmlinux_init,cubictcp_register,slab_sysfs_init,tracer_init_tracefs,trace_eval_init,init_kprobe_trace",
		// The kernel hands this to the guest, which then collects no garbage while it starts.
		"GOGC=400",
	}
	if p.emulated != "" {
		// An emulated processor does not speculate, and a timer finer than a tick costs more than it waits.
		words = append(words, "mitigations=off", "noreplace-smp", "highres=off")
		// It is slow to clear memory, so only what a program asks for is cleared.
		words = append(words, "init_on_alloc=0", "transparent_hugepage=never")
	}
	return strings.Join(words, " ")
}

// memory returns the machine's size in MiB. The host pays only for what is touched.
func memory() int {
	var host unix.Sysinfo_t
	_ = unix.Sysinfo(&host) // it fails only for a bad address
	return min(max(int(host.Totalram*uint64(host.Unit)>>20)/2, 512), 8<<10)
}
