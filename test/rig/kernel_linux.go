package rig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// kernel holds a machine's namespaces. Namespaces belong to threads, so one
// thread lives in them and does whatever needs the machine's view.
type kernel struct {
	work chan func()
	// mounts, network and world are the namespaces themselves.
	mounts, network, world *os.File
}

func newKernel() *kernel {
	k := &kernel{work: make(chan func())}
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with the goroutine
		for f := range k.work {
			f()
		}
	}()
	return k
}

func (k *kernel) do(f func() error) error {
	done := make(chan error, 1)
	k.work <- func() { done <- f() }
	return <-done
}

// boot makes the namespaces, keeping their files in top.
func (k *kernel) boot(top string) error {
	return k.do(func() (err error) {
		if k.world, err = newNamespace(unix.CLONE_NEWNET, "net"); err != nil {
			return err
		}
		if k.network, err = newNamespace(unix.CLONE_NEWNET, "net"); err != nil {
			return err
		}
		if k.mounts, err = newNamespace(unix.CLONE_NEWNS, "mnt"); err != nil {
			return err
		}
		if err := mountOwnFolders(filepath.Join(top, ".system")); err != nil {
			return err
		}
		if err := connect(k.world); err != nil {
			return fmt.Errorf("connect the machine to its world: %w", err)
		}
		return stopInheritingCapabilities()
	})
}

func newNamespace(flag int, name string) (*os.File, error) {
	if err := unix.Unshare(flag); err != nil {
		return nil, fmt.Errorf("make a %s namespace: %w", name, err)
	}
	return os.Open("/proc/thread-self/ns/" + name)
}

func mountOwnFolders(system string) error {
	for _, dir := range []string{"etc", "work", "tmp"} {
		if err := os.MkdirAll(filepath.Join(system, dir), 0o755); err != nil {
			return err
		}
	}
	if err := os.Chmod(system+"/tmp", 0o777|fs.ModeSticky); err != nil {
		return err
	}
	layers := fmt.Sprintf("lowerdir=%s/.etc,upperdir=%[2]s/etc,workdir=%[2]s/work,userxattr,volatile", scratch, system)
	for _, mount := range []struct {
		source, target, kind, options string
		flags                         uintptr
	}{
		{source: "overlay", target: "/etc", kind: "overlay", options: layers},
		{source: system + "/tmp", target: "/tmp", flags: unix.MS_BIND},
		// The real /run holds the sockets of real services.
		{source: "tmpfs", target: "/run", kind: "tmpfs", options: "mode=755"},
		{source: "tmpfs", target: "/dev/shm", kind: "tmpfs"},
		{source: "tmpfs", target: "/var/tmp", kind: "tmpfs"},
	} {
		if err := unix.Mount(mount.source, mount.target, mount.kind, mount.flags, mount.options); err != nil {
			return fmt.Errorf("mount %s: %w", mount.target, err)
		}
	}
	return nil
}

// stopInheritingCapabilities leaves this thread's children with none of the
// capabilities of a suite that runs in a user namespace.
func stopInheritingCapabilities() error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	sets[0].Inheritable, sets[1].Inheritable = 0, 0
	return unix.Capset(&header, &sets[0])
}

// within runs f on a thread in a network namespace. Sockets made there stay there.
func within(network *os.File, f func() error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread() // never unlocked, as in newKernel
		if err := unix.Setns(int(network.Fd()), unix.CLONE_NEWNET); err != nil {
			done <- fmt.Errorf("enter a network namespace: %w", err)
			return
		}
		done <- f()
	}()
	return <-done
}

// processes lists the live processes in the machine's own mount namespace.
func (k *kernel) processes() []int {
	own, err := k.mounts.Stat()
	if err != nil {
		return nil
	}
	var pids []int
	for _, pid := range allProcesses() {
		if info, err := os.Stat(fmt.Sprintf("/proc/%d/ns/mnt", pid)); err == nil && os.SameFile(info, own) {
			pids = append(pids, pid)
		}
	}
	return pids
}

func allProcesses() []int {
	entries, _ := os.ReadDir("/proc")
	var pids []int
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && pid != os.Getpid() {
			pids = append(pids, pid)
		}
	}
	return pids
}

// halt kills the machine's processes and removes its files.
func (k *kernel) halt(top string) error {
	defer close(k.work)
	// The calling thread may have given up its rights; see Machine.Become.
	return k.do(func() error {
		var err error
		// A dying sandbox may still be writing, so one failure is not final.
		eventually(func() bool {
			left := k.processes()
			for _, pid := range left {
				_ = unix.Kill(pid, unix.SIGKILL) // it may have ended
			}
			if len(left) > 0 {
				err = fmt.Errorf("processes %v do not end", left)
				return false
			}
			err = elsewhere(func() error { return os.RemoveAll(top) })
			return err == nil
		})
		return errors.Join(err, k.mounts.Close(), k.network.Close(), k.world.Close())
	})
}

// elsewhere runs f on an ordinary thread, with the suite's own view and rights.
func elsewhere(f func() error) error {
	done := make(chan error, 1)
	go func() { done <- f() }()
	return <-done
}

// Become moves the calling goroutine onto the machine as its user, for good:
// the files that it opens and the commands that it starts are the user's. It is
// for code that starts commands itself, as testscript does.
func (m *Machine) Become() {
	m.t.Helper()
	runtime.LockOSThread()
	m.check(unix.Unshare(unix.CLONE_FS))
	m.check(unix.Setns(int(m.kernel.mounts.Fd()), unix.CLONE_NEWNS))
	m.check(unix.Setns(int(m.kernel.network.Fd()), unix.CLONE_NEWNET))
	m.check(stopInheritingCapabilities())
	if os.Getuid() != 0 {
		return
	}
	// The library's versions of these calls would change every thread.
	uid, gid := uintptr(m.UID), uintptr(m.GID)
	for _, call := range [][2]uintptr{{unix.SYS_SETGROUPS, 0}, {unix.SYS_SETRESGID, gid}, {unix.SYS_SETRESUID, uid}} {
		if _, _, errno := unix.RawSyscall(call[0], call[1], call[1], call[1]); errno != 0 {
			m.t.Fatalf("become the user: %v", errno)
		}
	}
}

// Pids lists the suite's live processes, in sandboxes too, whose command line
// holds text. Other tests' are among them, so look for something unique, such
// as a path under Home.
func Pids(text string) []int {
	var pids []int
	for _, pid := range allProcesses() {
		line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		if len(line) > 0 && strings.Contains(strings.ReplaceAll(string(line), "\x00", " "), text) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// copyEtc copies what any user may read of /etc, for machines to lay their own
// changes over. Settings that would change a test's result stay behind.
func copyEtc(target string) error {
	omitted := map[string]bool{
		"/etc/paddock": true, "/etc/gitconfig": true, "/etc/resolv.conf": true, "/etc/profile.d": true,
		"/etc/claude-code": true, "/etc/pip.conf": true, "/etc/npmrc": true, "/etc/environment": true,
	}
	return filepath.Walk("/etc", func(path string, info fs.FileInfo, err error) error {
		if err != nil || omitted[path] || info.Mode()&0o004 == 0 {
			if info != nil && info.IsDir() {
				return fs.SkipDir
			}
			return nil
		}
		copied := filepath.Join(target, strings.TrimPrefix(path, "/etc"))
		switch {
		case info.IsDir():
			return os.Mkdir(copied, 0o755)
		case info.Mode().IsRegular():
			return copyFile(path, copied, info.Mode().Perm())
		case info.Mode()&fs.ModeSymlink != 0:
			link, err := os.Readlink(path)
			if err != nil {
				return err
			}
			return os.Symlink(link, copied)
		}
		return nil
	})
}

func copyFile(source, target string, mode fs.FileMode) error {
	content, err := os.ReadFile(source)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // replaced since its folder was listed
	} else if err != nil {
		return err
	}
	return os.WriteFile(target, content, mode)
}
