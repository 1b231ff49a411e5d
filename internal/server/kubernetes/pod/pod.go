//go:build linux

// Package pod is paddockd inside a sandbox's pod. The first process only keeps
// the container, and so its files, alive. Each link is another process, which
// the server starts through the API server and which ends with its stream.
package pod

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"

	"golang.org/x/sys/unix"

	"paddock/internal/plan"
	"paddock/internal/server/driver"
)

const (
	// Name is the first argument of every role. The second is one of the roles.
	Name = "pod"

	// Keep is the first process.
	Keep = "keep"
	// Install copies the program to InstallDir, for an image that lacks it.
	Install = "install"
	// Probe prints the verdict on the addresses that follow it.
	Probe = "probe"
	// Sweep ends every process but the first.
	Sweep = "sweep"
	// Link sweeps, probes and, if the pod is isolated, serves a link on stdin and stdout.
	Link = "link"

	// BinDir holds Program and driver.Helper.
	BinDir  = plan.RunDir + "/bin"
	Program = BinDir + "/paddockd"
	// InstallDir is where the volume for BinDir lies while it is filled.
	InstallDir = "/install"
	// CADir takes the gateway's CA.
	CADir = plan.RunDir + "/ca"
	// Homes and Temporary hold what a sandbox keeps.
	Homes, Temporary = "/home", "/tmp"
)

// Command returns the command line of a role.
func Command(role string, args ...string) []string {
	return append([]string{Program, Name, role}, args...)
}

var errByHand = errors.New("`paddockd pod` is started by the kubernetes driver, in its own pods")

// Main plays the role that args name.
func Main(args []string) error {
	if len(args) == 0 {
		return errByHand
	}
	switch args[0] {
	case Keep:
		return keep()
	case Install:
		return install()
	case Probe:
		_, err := probe(args[1:])
		return err
	case Sweep:
		return sweep()
	case Link:
		if err := sweep(); err != nil {
			return err
		}
		if isolated, err := probe(args[1:]); !isolated {
			return err
		}
		return serve()
	}
	return errByHand
}

func keep() error {
	if os.Getpid() != 1 {
		return errByHand
	}
	if err := shield(); err != nil {
		return err
	}
	// The kernel then reaps the orphans of a link that was killed.
	signal.Ignore(unix.SIGCHLD)
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, unix.SIGTERM)
	<-stop
	return nil
}

// shield keeps commands, which share this process's uid, out of its memory and descriptors.
func shield() error { return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }

// sweep would end all of a user's processes anywhere but in a pod, so it looks first.
func sweep() error {
	first, _ := os.ReadFile("/proc/1/cmdline")
	if string(first) != Program+"\x00"+Name+"\x00"+Keep+"\x00" {
		return errByHand
	}
	if err := unix.Kill(-1, unix.SIGKILL); err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("end what an earlier link left: %w", err)
	}
	return shield()
}

// install may run again in a pod that is restarted.
func install() error {
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer self.Close()
	name := filepath.Base(Program)
	copied, err := os.OpenFile(filepath.Join(InstallDir, name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, self)
	if err := errors.Join(err, copied.Close()); err != nil {
		return err
	}
	if err := os.Symlink(name, filepath.Join(InstallDir, filepath.Base(driver.Helper))); !errors.Is(err, os.ErrExist) {
		return err
	}
	return nil
}
