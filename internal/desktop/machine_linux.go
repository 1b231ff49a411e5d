package desktop

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"paddock/internal/boundary"
	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/limits"
	"paddock/internal/plan"
	"paddock/internal/sandbox"
	"paddock/internal/userenv"
	"paddock/internal/wire"
)

func machineChecks(env userenv.Env) []Check {
	wall, err := sandbox.Wall(env)
	if err != nil {
		return []Check{failed("boundary", Fail, err)}
	}
	checks := []Check{kernelCheck()}
	network, err := try(wall)
	if err != nil {
		return append(checks, failed("namespaces", Fail, err), landlockCheck(wall.Features()))
	}
	return append(checks,
		Check{"namespaces", OK, "files, processes and the network are set apart without root", ""},
		Check{"seccomp", OK, "risky system calls are refused", ""},
		landlockCheck(wall.Features()),
		redirectCheck(network),
		stageCheck(env, wall),
	)
}

// try builds a sandbox that holds nothing but steps, and ends it again.
func try(wall boundary.Boundary, steps ...plan.Step) (boundary.Network, error) {
	instance, err := wall.Launch()
	if err != nil {
		return boundary.Network{}, err
	}
	defer instance.Release()
	steps = append(steps, plan.Step{Op: plan.Proc, Target: "/proc"}, plan.Step{Op: plan.Dev, Target: "/dev"})
	if err := instance.Build(plan.Layout{Steps: steps}); err != nil {
		return boundary.Network{}, err
	}
	network, err := instance.Network()
	wire.CloseAll(network.Sockets)
	return network, err
}

func kernelCheck() Check {
	var name unix.Utsname
	if err := unix.Uname(&name); err != nil {
		return failed("kernel", Warn, err)
	}
	release := unix.ByteSliceToString(name.Release[:])
	var major, minor int
	if _, err := fmt.Sscanf(release, "%d.%d", &major, &minor); err == nil && (major < 5 || major == 5 && minor < 15) {
		return Check{"kernel", Warn, "Linux " + release + " is older than paddock supports", "use Linux 5.15 or later"}
	}
	return Check{"kernel", OK, "Linux " + release, ""}
}

func landlockCheck(features plan.Features) Check {
	const socketGap = "a host socket that appears in a shown folder during a run can be reached"
	abi := fmt.Sprintf("Landlock ABI %d: ", features.LandlockABI)
	switch {
	case features.ClosesSockets():
		return Check{"landlock", OK, abi + "host sockets are closed unless listed", ""}
	case features.LimitsFiles():
		return Check{"landlock", Warn, abi + socketGap, "use a kernel with Landlock ABI 9 or later"}
	case features.LandlockABI > 0:
		return Check{"landlock", Warn, abi + socketGap + ", and process.allowExec is refused", "use a kernel with Landlock ABI 9 or later"}
	}
	return Check{
		"landlock", Warn, "no Landlock: " + socketGap + ", and process.allowExec is refused",
		"add landlock to the kernel's lsm= boot option",
	}
}

func redirectCheck(network boundary.Network) Check {
	if network.Redirected {
		return Check{"network", OK, "every tool's connections reach the gateway", ""}
	}
	return Check{"network", Warn, "no nftables: only tools that obey proxy variables have a network", "as root: modprobe -a nf_tables nft_chain_nat nft_redir"}
}

func limitsCheck() Check {
	const watched = "measured from outside, so they can be overshot briefly"
	switch held := limits.Delegated(); len(held) {
	case len(limits.Controllers):
		return Check{"limits", OK, "a cgroup holds memory, processor and process limits", ""}
	case 0:
		return Check{"limits", OK, "no cgroup is delegated: limits are " + watched, ""}
	default:
		return Check{"limits", OK, "a cgroup holds " + strings.Join(held, " and ") + "; other limits are " + watched, ""}
	}
}

// stageCheck tries an overlay where staged changes are kept.
func stageCheck(env userenv.Env, wall boundary.Boundary) Check {
	state := env.StateDir()
	err := os.MkdirAll(state, 0o700)
	var dir string
	if err == nil {
		dir, err = os.MkdirTemp(fsutil.Resolve(state), "doctor-")
	}
	if err != nil {
		return failed("state", Fail, fault.Wrap(err, "cannot write logs", "make "+env.Tilde(state)+" writable, or set XDG_STATE_HOME"))
	}
	defer os.RemoveAll(dir)
	step := plan.Step{
		Op: plan.Overlay, Target: "/stage",
		Source: filepath.Join(dir, "lower"), Upper: filepath.Join(dir, "upper"), Work: filepath.Join(dir, "work"),
	}
	if err = errors.Join(os.Mkdir(step.Source, 0o700), os.Mkdir(step.Upper, 0o700), os.Mkdir(step.Work, 0o700)); err == nil {
		_, err = try(wall, step)
	}
	if err != nil {
		return failed("stage", Warn, err)
	}
	return Check{"stage", OK, "--stage can hold changes back", ""}
}
