package files

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"paddock/internal/fault"
	"paddock/internal/remote/parcel"
)

// project is this side of `paddock run --boundary remote`, whose client starts it as
// it would any command. So it needs no tar or shell in the sandbox.
func project(verb string, args []string) error {
	// Two of these end every other process, which only a sandbox can afford.
	if os.Args[0] != parcel.Helper {
		return errByHand
	}
	switch verb {
	case "unpack":
		return unpack(args[0])
	case "changes":
		return packChanges(args[0])
	case "run":
		return supervise(args)
	}
	return errByHand
}

// endOthers kills every process but those above this one, among which is the guest.
func endOthers() {
	spared := map[int]bool{1: true}
	for pid := os.Getpid(); pid > 1 && !spared[pid]; pid = parentOf(pid) {
		spared[pid] = true
	}
	// Each round catches what the last one's victims had just started.
	for found := true; found; {
		found = false
		entries, _ := os.ReadDir("/proc")
		for _, entry := range entries {
			if pid, err := strconv.Atoi(entry.Name()); err == nil && !spared[pid] {
				_ = unix.Kill(pid, unix.SIGKILL) // it may just have ended
				spared[pid], found = true, true
			}
		}
	}
}

func parentOf(pid int) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "\nPPid:")
	line, _, _ := strings.Cut(rest, "\n")
	parent, _ := strconv.Atoi(strings.TrimSpace(line))
	return parent
}

// unpack makes dir from the parcel on stdin. The sandbox's own limits bound it.
func unpack(dir string) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return parcel.Read(os.Stdin, parcel.Bounds{Entries: math.MaxInt, Names: math.MaxInt64, Content: math.MaxInt64},
		func(e parcel.Entry, content io.Reader) error { return parcel.Place(root, e, content) })
}

// packChanges writes a parcel of how dir differs from the marks on stdin. It
// stores nothing, so it works on a full disk, and as often as it is asked.
func packChanges(dir string) error {
	endOthers()
	var marks []parcel.Mark
	if err := json.NewDecoder(os.Stdin).Decode(&marks); err != nil {
		return err
	}
	out := bufio.NewWriterSize(os.Stdout, 64<<10)
	c := changes{out: parcel.NewWriter(out), unseen: map[string]parcel.Mark{}}
	for _, mark := range marks {
		c.unseen[string(mark.Path)] = mark
	}
	_ = os.Chmod(dir, 0o700) // opening it tells
	var err error
	if c.root, err = os.OpenRoot(dir); err == nil {
		defer c.root.Close()
		err = c.walk(".")
	}
	if err != nil && (c.root != nil || !errors.Is(err, fs.ErrNotExist)) {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(c.unseen)) {
		if _, err := c.out.Add(parcel.Entry{Path: name, Deleted: true}, nil); err != nil {
			return err
		}
	}
	return errors.Join(c.out.Close(), out.Flush())
}

type changes struct {
	root   *os.Root
	out    *parcel.Writer
	unseen map[string]parcel.Mark
}

func (c changes) walk(dir string) error {
	folder, err := c.root.Open(dir)
	if err != nil {
		return err
	}
	names, err := folder.Readdirnames(-1)
	if err := errors.Join(err, folder.Close()); err != nil {
		return err
	}
	for _, name := range names {
		if err := c.visit(path.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

func (c changes) visit(name string) error {
	info, err := c.root.Lstat(name)
	if err != nil {
		return err
	}
	e, travels, err := parcel.Describe(c.root, name, info)
	if err != nil || !travels {
		return err
	}
	if readable := e.Mode.Perm() | 0o400; e.Link == "" && readable != info.Mode().Perm() {
		if err := c.root.Chmod(name, readable); err != nil {
			return err
		}
		defer c.root.Chmod(name, info.Mode().Perm()) //nolint:errcheck // the first change worked
	}
	was, sent := c.unseen[name]
	delete(c.unseen, name)
	same := sent && was.Mode == e.Mode
	if same {
		now, err := parcel.Look(c.root, name)
		same = err == nil && now.Sum == was.Sum
	}
	if !same {
		err = c.add(e, info)
	}
	if err == nil && info.IsDir() {
		return c.walk(name)
	}
	return err
}

func (c changes) add(e parcel.Entry, info fs.FileInfo) (err error) {
	var file *os.File
	if e.Mode.IsRegular() {
		if file, err = parcel.Open(c.root, e.Path, info); err != nil {
			return err
		}
		defer file.Close()
	}
	_, err = c.out.Add(e, file)
	return err
}

// supervise runs a command, passes signals on to it, and lets nothing outlive it.
func supervise(argv []string) error {
	err := runJob(argv)
	endOthers()
	_ = os.WriteFile(parcel.ExitFile, []byte(strconv.Itoa(fault.Code(err))), 0o600) // the stream tells it too
	return err
}

func runJob(argv []string) error {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, unix.SIGINT, unix.SIGHUP, unix.SIGQUIT, unix.SIGPIPE, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM)
	cmd := exec.Command(argv[0], argv[1:]...) //nolint:gosec // running the client's command is the job
	if errors.Is(cmd.Err, exec.ErrDot) {
		cmd.Err = nil
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	// In a group of its own it gets the terminal's signals once, and not again from here.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Foreground: term.IsTerminal(0)}
	switch err := cmd.Start(); {
	case errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist):
		return &fault.Error{Cause: argv[0] + ": command not found", Remedy: "have it installed on the server, or choose a template that has it", Code: fault.CodeNotFound}
	case err != nil:
		return &fault.Error{Cause: "cannot run " + argv[0], Err: errors.Unwrap(err), Code: fault.CodeNotRunnable}
	}
	pid := cmd.Process.Pid
	go func() {
		for got := range signals {
			target, number := pid, got.(syscall.Signal)
			if slices.Contains([]syscall.Signal{unix.SIGINT, unix.SIGHUP, unix.SIGQUIT, unix.SIGPIPE}, number) {
				target = -pid
			}
			_ = unix.Kill(target, number) // it may just have ended
		}
	}()
	for {
		var status unix.WaitStatus
		switch _, err := unix.Wait4(pid, &status, unix.WUNTRACED, nil); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return fmt.Errorf("wait for %s: %w", argv[0], err)
		case status.Stopped():
			// There is no shell here to continue it.
			_ = unix.Kill(-pid, unix.SIGCONT)
		case status.Signaled():
			return fault.Exit(128 + int(status.Signal()))
		default:
			return fault.Exit(status.ExitStatus())
		}
	}
}
