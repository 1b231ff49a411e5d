//go:build linux

package vm

import (
	"bytes"
	"errors"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

const (
	// accelVar, set to tcg, asks for emulation.
	accelVar    = "PADDOCK_VM_ACCEL"
	kvmDevice   = "/dev/kvm"
	kvmCreateVM = 0xae01
)

// whyNoKVM returns "" if KVM works. That its device exists says little: inside
// another virtual machine it may even open, and then run nothing.
func whyNoKVM() string {
	if runtime.GOARCH == "amd64" {
		if cpu, _ := os.ReadFile("/proc/cpuinfo"); !bytes.Contains(cpu, []byte(" vmx")) && !bytes.Contains(cpu, []byte(" svm")) {
			return "this processor offers no hardware virtualization"
		}
	}
	device, err := unix.Open(kvmDevice, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.EACCES) {
		return "you may not open " + kvmDevice + "; join its group"
	}
	if err != nil {
		return kvmDevice + ": " + err.Error()
	}
	defer unix.Close(device)
	machine, err := -1, error(unix.EINTR)
	for errors.Is(err, unix.EINTR) {
		machine, err = unix.IoctlRetInt(device, kvmCreateVM)
	}
	if err != nil {
		return "KVM cannot make a machine: " + err.Error()
	}
	_ = unix.Close(machine)
	return ""
}
