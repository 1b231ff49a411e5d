package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"paddock/internal/fsutil"
)

// A suite is three processes. The first builds paddock and owns the scratch
// folder. The second is PID 1 of new namespaces, so that the kernel ends all
// that the tests leave. The third runs the tests. These variables join them.
const (
	stageVar   = "PADDOCK_RIG_STAGE"
	scratchVar = "PADDOCK_RIG_SCRATCH"
)

// Machines change the namespaces of a thread and then discard it, which cannot
// be done with the main thread. This keeps other goroutines off it.
func init() { runtime.LockOSThread() }

// Main runs a package's tests and exits. Call it first thing in TestMain.
func Main(tests interface{ Run() int }) {
	serveWithin()
	var code int
	var err error
	switch os.Getenv(stageVar) {
	case "init":
		code, err = runInit()
	case "tests":
		scratch = os.Getenv(scratchVar)
		code = tests.Run()
	default:
		code, err = runOuter()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "rig:", err)
		code = 1
	}
	os.Exit(code)
}

func runOuter() (code int, err error) {
	// /var/tmp is on a disk, as homes are; /tmp often is not.
	dir, err := os.MkdirTemp("/var/tmp", "paddock-rig-")
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if err := os.Chmod(dir, 0o755); err != nil {
		return 0, err
	}
	unix.Umask(0o022)
	heedAllSignals()
	if err := placeBinary(filepath.Join(dir, "bin", "paddock")); err != nil {
		return 0, err
	}

	cmd := nextStage("init", dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC,
		Pdeathsig:  unix.SIGKILL,
	}
	if uid, gid := os.Getuid(), os.Getgid(); uid != 0 {
		// The caller stays who they are, and is the test user too. The suite
		// holds capabilities, and takes them from the commands that it starts.
		cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		cmd.SysProcAttr.AmbientCaps = []uintptr{
			unix.CAP_SYS_ADMIN, unix.CAP_SYS_CHROOT, unix.CAP_SYS_PTRACE, unix.CAP_NET_ADMIN,
			unix.CAP_NET_BIND_SERVICE, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_CHOWN,
		}
	}
	code, err = supervise(cmd)
	if err != nil {
		return 0, fmt.Errorf("cannot make namespaces (the tests need root, or user namespaces): %w", err)
	}
	return code, nil
}

// heedAllSignals keeps the tests from inheriting what their caller ignores. Make,
// for one, leaves libc's own signals ignored, and os/signal cannot reach those.
func heedAllSignals() {
	const lastSignal, ignore, maskSize = 64, 1, 8
	for number := uintptr(1); number <= lastSignal; number++ {
		var action, byDefault struct{ handler, flags, restorer, mask uint64 }
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, number, 0, uintptr(unsafe.Pointer(&action)), maskSize, 0, 0)
		if action.handler == ignore {
			_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, number, uintptr(unsafe.Pointer(&byDefault)), 0, maskSize, 0, 0)
		}
	}
}

func runInit() (int, error) {
	dir := os.Getenv(scratchVar)
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return 0, fmt.Errorf("make mounts private: %w", err)
	}
	if err := unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return 0, fmt.Errorf("mount /proc: %w", err)
	}
	if err := loopbackUp(); err != nil {
		return 0, err
	}
	place, err := placeForHomes()
	if err != nil {
		return 0, err
	}
	if err := unix.Mount(dir, place, "", unix.MS_BIND, ""); err != nil {
		return 0, fmt.Errorf("mount %s: %w", place, err)
	}
	if err := copyEtc(filepath.Join(place, ".etc")); err != nil {
		return 0, fmt.Errorf("copy /etc: %w", err)
	}
	code, err := supervise(nextStage("tests", place))
	// Only this process may enter folders that a test left without permissions.
	// The first process removes the rest, and reports what it cannot.
	_ = os.RemoveAll(dir)
	return code, err
}

// placeForHomes picks a folder to mount the scratch folder on. Sandboxes treat
// temporary folders specially, and real homes are not in one.
func placeForHomes() (string, error) {
	executable, _ := os.Executable()
	goTool, _ := exec.LookPath("go")
	needed := []string{Source(), Tools(), os.Getenv("HOME"), executable, goTool}
	for _, place := range []string{"/home", "/srv", "/mnt", "/media"} {
		info, err := os.Lstat(place)
		hidden := func(path string) bool { return path != "" && fsutil.Within(fsutil.Resolve(path), place) }
		if err == nil && info.IsDir() && !slices.ContainsFunc(needed, hidden) {
			return place, nil
		}
	}
	return "", errors.New("none of /home, /srv, /mnt and /media is free to hold the tests' homes")
}

func nextStage(stage, dir string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe")
	cmd.Args = os.Args
	cmd.Env = append(os.Environ(), stageVar+"="+stage, scratchVar+"="+dir)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd
}

// supervise runs cmd, passes signals on to it, and reaps orphans meanwhile.
func supervise(cmd *exec.Cmd) (int, error) {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM, unix.SIGQUIT, unix.SIGHUP)
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	go func() {
		for received := range signals {
			_ = cmd.Process.Signal(received) // it may have ended
		}
	}()
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		switch {
		case pid == cmd.Process.Pid:
			return exitCode(status), nil
		case err != nil && !errors.Is(err, unix.EINTR):
			return 0, err
		}
	}
}
