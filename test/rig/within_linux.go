package rig

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"paddock/internal/guest/confine"
	"paddock/internal/plan"
	"paddock/internal/wire"
)

// A machine can run paddock in a place that is locked down. The test's own program
// is then started in its stead, as a relay. In a container it is also the porter,
// which starts what a relay asks for, on that relay's streams.
const (
	withinVar = "PADDOCK_WITHIN"
	errandVar = "PADDOCK_RIG_ERRAND"
	porterVar = "PADDOCK_RIG_PORTER"
)

// errand is a command for the porter at Socket or, without one, for the relay itself.
type errand struct {
	Socket, Path, Dir string
	Args, Env         []string
	Terminal          bool
}

var relay struct {
	once sync.Once
	path string
}

// Within has later commands that call paddock run where user namespaces are
// forbidden: under a filter, for "no-userns", or for "docker" in a container with
// Docker's default capabilities, filter and masks. The container has the machine's
// folders and network, and for "docker-pids" its process ids too.
// Commands that make namespaces themselves stay outside.
func (m *Machine) Within(place string) {
	m.t.Helper()
	relay.once.Do(func() {
		self, err := os.Executable()
		m.check(err)
		relay.path = filepath.Join(SharedDir(m.t), "relay")
		starting.Lock() // no child may hold the copy open for writing
		defer starting.Unlock()
		m.check(copyFile(self, relay.path, 0o755))
	})
	var socket string
	prepare := func() {}
	if place == "docker" || place == "docker-pids" {
		socket = filepath.Join(SharedDir(m.t), "socket")
		m.check(os.Chown(filepath.Dir(socket), m.UID, m.GID))
		var once sync.Once
		prepare = func() { once.Do(func() { m.startPorter(socket, place == "docker-pids") }) }
	} else if place != "no-userns" {
		m.t.Fatalf("%s is %q, not docker, docker-pids or no-userns", withinVar, place)
	}
	m.divert = func(cmd *exec.Cmd) (pid func() int) {
		line := strings.Join(cmd.Args, " ")
		if !strings.Contains(line, "paddock ") && !cmd.SysProcAttr.Setctty || slices.ContainsFunc([]string{"bwrap ", "unshare ", " audit"}, func(word string) bool { return strings.Contains(line, word) }) {
			return nil
		}
		if m.prepareBoundary != nil {
			m.prepareBoundary()
		}
		prepare()
		e := errand{Socket: socket, Path: cmd.Path, Dir: cmd.Dir, Args: cmd.Args, Env: cmd.Env, Terminal: cmd.SysProcAttr.Setctty}
		text, _ := json.Marshal(e)
		cmd.Path, cmd.Env, cmd.SysProcAttr.Setctty = relay.path, []string{errandVar + "=" + string(text)}, e.Terminal && socket == ""
		if place != "docker-pids" {
			return nil
		}
		return func() (pid int) {
			Eventually(m.t, "the container starts the command", func() bool {
				text, err := os.Readlink(fmt.Sprint(socket, cmd.Process.Pid))
				pid, _ = strconv.Atoi(text)
				return err == nil
			})
			return pid
		}
	}
}

func (m *Machine) startPorter(socket string, sharePids bool) {
	const image = "localhost/links"
	engine := m.Getenv("PADDOCK_ENGINE")
	m.UseEngine("docker")
	m.Setenv("PADDOCK_ENGINE", engine)
	m = m.With("PATH=/usr/bin:/bin")
	m.In(filepath.Dir(socket)).Outside(`for l in bin sbin lib lib64; do ln -s usr/$l $l; done; tar c . | docker import - ` + image).OK()
	args := []string{"docker", "run", "--detach", "--network=host", fmt.Sprintf("--user=%d:%d", m.UID, m.GID), "--env", porterVar + "=" + socket}
	if sharePids {
		args = append(args, "--pid=host")
	}
	for _, dir := range []string{"/usr:ro", "/opt:ro", "/var/lib:ro", Tools() + ":ro", "/etc:rw", "/home:rw", "/tmp:rw", "/run:rw"} {
		source, _, _ := strings.Cut(dir, ":")
		args = append(args, "--volume", source+":"+dir)
	}
	id := m.Exec(append(args, image, relay.path)...).OK().Out()
	m.t.Cleanup(func() { m.Exec("docker", "rm", "--force", id) })
	Eventually(m.t, "the container listens", func() bool { return m.Exists(socket) })
}

// serveWithin does not return if this process is a relay or a porter.
func serveWithin() {
	var err error
	if text := os.Getenv(errandVar); text != "" {
		var e errand
		if err = json.Unmarshal([]byte(text), &e); err == nil {
			err = e.relay()
		}
	} else if socket := os.Getenv(porterVar); socket != "" {
		err = porter(socket)
	} else {
		return
	}
	fmt.Fprintln(os.Stderr, "rig:", err)
	os.Exit(1)
}

func channelOf(conn net.Conn, end func(*os.File) (*wire.Conn, error)) (*wire.Conn, error) {
	defer conn.Close()
	socket, err := conn.(*net.UnixConn).File()
	if err != nil {
		return nil, err
	}
	return end(socket)
}

// relay passes signals on to the command, and ends as it does.
func (e errand) relay() error {
	if e.Socket == "" {
		runtime.LockOSThread()
		if err := confine.Thread(plan.Confinement{}, plan.Features{}); err != nil {
			return err
		}
		return syscall.Exec(e.Path, e.Args, e.Env)
	}
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGCONT, unix.SIGTSTP)
	conn, err := net.Dial("unix", e.Socket)
	if err != nil {
		return err
	}
	channel, err := channelOf(conn, wire.HostEnd)
	if err != nil {
		return err
	}
	streams := []*os.File{os.Stdin, os.Stdout, os.Stderr}
	if err := channel.Send(e, streams...); err != nil {
		return err
	}
	closeAll(streams...)
	var pid int
	if _, err := channel.Receive(&pid); err == nil {
		_ = os.Symlink(strconv.Itoa(pid), fmt.Sprint(e.Socket, os.Getpid()))
	}
	go func() {
		for s := range signals {
			_ = channel.Send(s.(syscall.Signal))
		}
	}()
	var status syscall.WaitStatus
	if _, err := channel.Receive(&status); err != nil {
		return err
	}
	if status.Signaled() {
		return syscall.Exec("/bin/sh", []string{"sh", "-c", fmt.Sprintf("ulimit -c 0; kill -%d $$", status.Signal())}, nil)
	}
	os.Exit(status.ExitStatus())
	return nil
}

// porter is the container's first process.
func porter(socket string) error {
	listener, err := net.Listen("unix", socket+".new")
	if err = cmp.Or(err, os.Rename(socket+".new", socket)); err != nil {
		return err
	}
	var mu sync.Mutex
	relays, ended := map[int]*wire.Conn{}, make(chan os.Signal, 1)
	signal.Notify(ended, unix.SIGCHLD)
	go func() {
		for range ended {
			mu.Lock()
			var status syscall.WaitStatus
			for pid := 1; pid > 0; {
				if pid, _ = syscall.Wait4(-1, &status, unix.WNOHANG, nil); relays[pid] != nil {
					_ = relays[pid].Send(status)
					delete(relays, pid)
				}
			}
			mu.Unlock()
		}
	}()
	serve := func(channel *wire.Conn) {
		defer channel.Close()
		var e errand
		streams, err := channel.Receive(&e)
		if err != nil {
			return
		}
		mu.Lock()
		process, err := os.StartProcess(e.Path, e.Args, &os.ProcAttr{
			Dir: e.Dir, Env: e.Env, Files: streams, Sys: &syscall.SysProcAttr{Setsid: true, Setctty: e.Terminal},
		})
		if err == nil {
			relays[process.Pid] = channel
			_ = channel.Send(process.Pid)
		} else {
			fmt.Fprintln(streams[2], "rig:", err)
		}
		mu.Unlock()
		for closeAll(streams...); err == nil; {
			var s syscall.Signal
			if _, err = channel.Receive(&s); err != nil {
				s = unix.SIGKILL // as the relay was
			}
			_ = process.Signal(s)
		}
	}
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		if channel, err := channelOf(conn, wire.GuestEnd); err == nil {
			go serve(channel)
		}
	}
}
