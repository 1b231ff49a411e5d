package seatbelt

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"paddock/internal/fsutil"
	"paddock/test/rig"
	"paddock/test/sbpl"
)

// Under these names the test binary stands in for sandbox-exec. It reads the
// profile, and enforces with Landlock as much of it as the name says.
const (
	faithful  = "sandbox-exec"
	noFiles   = "no-files"
	noRegex   = "no-regex"
	noNetwork = "no-network"
	noSignals = "no-signals"
	noGateway = "no-gateway"
	nothing   = "nothing"
)

var standIns = []string{faithful, noFiles, noRegex, noNetwork, noSignals, noGateway, nothing}

func TestMain(m *testing.M) {
	if name := filepath.Base(os.Args[0]); slices.Contains(standIns, name) {
		fmt.Fprintln(os.Stderr, "sandbox-exec:", standIn(name, os.Args[1:]))
		os.Exit(65)
	}
	rig.Main(m)
}

var placed struct {
	sync.Once
	dir string
	err error
}

// useStandIn has the machine's paddock take a stand-in for sandbox-exec.
func useStandIn(t *testing.T, m *rig.Machine, name string) {
	t.Helper()
	placed.Do(func() {
		placed.dir = rig.SharedDir(t)
		self, err := os.ReadFile("/proc/self/exe")
		// A fork of this process must not hold the file open for writing when it is run.
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
		placed.err = errors.Join(err, os.WriteFile(placed.dir+"/"+faithful, self, 0o755))
		for _, other := range standIns[1:] {
			placed.err = errors.Join(placed.err, os.Symlink(faithful, placed.dir+"/"+other))
		}
	})
	if placed.err != nil {
		t.Fatal(placed.err)
	}
	m.Setenv("PADDOCK_SANDBOX_EXEC", placed.dir+"/"+name)
}

func useSeatbelt(t *testing.T, m *rig.Machine) { useStandIn(t, m, faithful) }

const (
	readFile  = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_EXECUTE
	writeFile = unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
	allFiles  = unix.LANDLOCK_ACCESS_FS_TRUNCATE<<1 - 1
	writeDir  = allFiles &^ (readFile | unix.LANDLOCK_ACCESS_FS_READ_DIR)
)

// standIn returns only to fail.
func standIn(name string, args []string) error {
	if len(args) < 3 || args[0] != "-f" {
		return errors.New("usage: -f FILE [-D NAME=VALUE]... COMMAND")
	}
	text, err := os.ReadFile(args[1])
	if err != nil {
		return err
	}
	var params []string
	for args = args[2:]; args[0] == "-D"; args = args[2:] {
		if name == noRegex && strings.Contains(args[1], "=^") {
			args[1] += "never"
		}
		params = append(params, args[1])
	}
	profile, err := sbpl.Parse(string(text), params)
	if err == nil && name != nothing {
		err = confine(name, profile, string(text))
	}
	if err != nil {
		return err
	}
	return syscall.Exec(args[0], args, os.Environ())
}

func confine(name string, profile *sbpl.Profile, text string) error {
	var attr unix.LandlockRulesetAttr
	if name != noFiles {
		attr.Handled_access_fs = allFiles
	}
	if name != noNetwork {
		attr.Handled_access_net = unix.LANDLOCK_ACCESS_NET_BIND_TCP | unix.LANDLOCK_ACCESS_NET_CONNECT_TCP
	}
	if name != noSignals {
		attr.Scoped = unix.LANDLOCK_SCOPE_SIGNAL
	}
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return fmt.Errorf("the stand-in needs Landlock ABI 6: %w", errno)
	}
	grant := func(path string, access uint64) {
		if fd, err := unix.Open(path, unix.O_PATH|unix.O_NOFOLLOW, 0); err == nil {
			rule := unix.LandlockPathBeneathAttr{Allowed_access: access, Parent_fd: int32(fd)}
			_, _, _ = unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
			_ = unix.Close(fd)
		}
	}
	walk(profile, "/", "file-read-data", readFile, readFile|unix.LANDLOCK_ACCESS_FS_READ_DIR, grant)
	walk(profile, "/", "file-write-data", writeFile, writeDir, grant)
	// These are Linux's forms of the table of processes, and of terminals made inside.
	grant("/proc", readFile|unix.LANDLOCK_ACCESS_FS_READ_DIR)
	grant("/dev/pts", readFile|writeFile)
	for _, match := range regexp.MustCompile(`"(localhost:(\d+|\*))"`).FindAllStringSubmatch(text, -1) {
		// For a wildcard it is port zero, with which the kernel chooses.
		var rule struct{ access, port uint64 }
		rule.port, _ = strconv.ParseUint(match[2], 10, 16)
		if profile.Allows("network-bind", sbpl.Access{Facts: map[string]string{"local tcp": match[1]}}) {
			rule.access |= unix.LANDLOCK_ACCESS_NET_BIND_TCP
		}
		if name != noGateway && profile.Allows("network-outbound", sbpl.Access{Facts: map[string]string{"remote tcp": match[1]}}) {
			rule.access |= unix.LANDLOCK_ACCESS_NET_CONNECT_TCP
		}
		const netPort = 2 // LANDLOCK_RULE_NET_PORT
		_, _, _ = unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, netPort, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	}
	// The rig keeps the main goroutine on the thread that then makes the exec.
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// walk grants a folder as a whole only if all that it holds now is allowed, and
// reports that. So nothing new can be made beside a file that is denied.
func walk(profile *sbpl.Profile, path, operation string, onFile, onDir uint64, grant func(string, uint64)) (whole bool) {
	info, err := os.Lstat(path)
	if err != nil || info.Mode()&os.ModeSymlink != 0 {
		return true
	}
	whole = profile.AllowsFile(operation, path)
	if !info.IsDir() {
		if whole {
			grant(path, onFile)
		}
		return whole
	}
	if slices.ContainsFunc(profile.Paths, func(p string) bool { return p != path && fsutil.Within(p, path) }) ||
		slices.ContainsFunc(profile.Patterned, func(p string) bool { return fsutil.Within(p, path) || p != "/" && fsutil.Within(path, p) && whole }) {
		if whole && path != "/" && onDir&unix.LANDLOCK_ACCESS_FS_READ_DIR != 0 {
			grant(path, unix.LANDLOCK_ACCESS_FS_READ_DIR)
		}
		entries, _ := os.ReadDir(path)
		for _, entry := range entries {
			whole = walk(profile, filepath.Join(path, entry.Name()), operation, onFile, onDir, grant) && whole
		}
	}
	if whole {
		grant(path, onDir)
	}
	return whole
}
