package main

import (
	"path/filepath"

	"paddock/test/rig"
)

func init() {
	rows = append(rows, row{
		name: "gvisor", title: "start and exit of `true` with --boundary gvisor", unit: "ms",
		rounds: 20, prepare: startGVisor, base: "runsc", target: atMostTimes(1.5),
	}, row{
		name: "vm", title: "the same with --boundary vm, emulated", unit: "ms",
		rounds: 3, prepare: startVM, base: "QEMU, kernel only", target: atMostTimes(1.5),
	})
}

func startGVisor(l *lab) []contender {
	bare := wrapper{name: "runsc", m: l.Machine, prefix: []string{"runsc", "--rootless", "--network=none", "do"}}
	return each(l.elapsed("true"), bare, l.paddock("--boundary", "gvisor"))
}

// startVM compares with less than a bare `true` needs: the same kernel, with no
// modules and no files, stops where it would start its first program.
func startVM(l *lab) []contender {
	l.Setenv("PADDOCK_VM_ACCEL", "tcg")
	const boot = `exec qemu-system-x86_64 -nodefaults -display none -no-reboot -machine q35 -accel tcg -cpu max -m 2G \
		-append 'quiet panic=-1 no_timer_check cryptomgr.notests' -kernel "$0"/boot/vmlinuz-*`
	bare := wrapper{name: "QEMU, kernel only", m: l.Machine, prefix: []string{"sh", "-c", boot, filepath.Join(rig.Tools(), "kernel")}}
	return each(l.elapsed("true"), bare, l.paddock("--boundary", "vm"))
}
