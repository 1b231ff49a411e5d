//go:build linux

package container

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/plan"
	"paddock/internal/userenv"
)

// pingPatience leaves time for a daemon that systemd starts at the first call.
const pingPatience = 20 * time.Second

var errMute = errors.New("no reply to a ping")

// findDaemon names the socket outright: a daemon elsewhere would mount its own machine's files.
func (e *engine) findDaemon(env userenv.Env) error {
	sockets := []string{"/var/run/docker.sock", runtimeDir(env) + "/docker.sock"}
	if host := env.Get("DOCKER_HOST"); host != "" {
		socket, local := strings.CutPrefix(host, "unix://")
		if !local {
			return fault.New("DOCKER_HOST is not a Unix socket, and the container needs this machine's files", "unset it, or set "+EngineVar+"=podman")
		}
		sockets = []string{socket}
	}
	var err error
	for _, socket := range sockets {
		daemon, failure := ping(socket)
		if failure != nil {
			err = cmp.Or(err, failure)
			continue
		}
		e.rootless = env.UID != 0 && int(daemon.Uid) == env.UID
		e.env = append(slices.Clip(e.env), "DOCKER_HOST=unix://"+socket, "DOCKER_CONTEXT=")
		if e.rootless {
			e.originals = originalsOf(int(daemon.Pid))
		}
		return nil
	}
	switch {
	case errors.Is(err, errMute):
		return fault.Wrap(err, "Docker's daemon does not answer", "restart it (`sudo systemctl restart docker`), and check DOCKER_HOST")
	case errors.Is(err, os.ErrPermission):
		return fault.Wrap(err, "Docker's daemon does not admit you", "use rootless Docker or Podman, or join the group that owns the socket")
	}
	return fault.Wrap(err, "Docker's daemon is not running", "start it (`sudo systemctl start docker`), or install podman")
}

// ping returns who listens on socket. It finds out a daemon that has hung, on
// which Docker's own client waits for ever.
func ping(socket string) (daemon *unix.Ucred, err error) {
	conn, err := net.DialTimeout("unix", socket, pingPatience)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(pingPatience))
	const want = "HTTP/"
	reply := make([]byte, len(want))
	if _, err = io.WriteString(conn, "GET /_ping HTTP/1.0\r\n\r\n"); err == nil {
		_, err = io.ReadFull(conn, reply)
	}
	if err != nil || string(reply) != want {
		return nil, fmt.Errorf("%w on %s", errMute, socket)
	}
	raw, _ := conn.(*net.UnixConn).SyscallConn() // fails only for a nil connection
	failure := raw.Control(func(fd uintptr) { daemon, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	return daemon, errors.Join(failure, err)
}

// originalsOf returns where a rootless daemon has the host's /etc and /run.
// RootlessKit moves each to a folder .roNUMBER, in a tmpfs that takes its place.
func originalsOf(daemon int) []string {
	points, _ := mountsOf(strconv.Itoa(daemon)) // without them, the guest's check stops the start
	return slices.DeleteFunc(points, func(point string) bool {
		number, named := strings.CutPrefix(path.Base(point), ".ro")
		return !named || number == "" || strings.Trim(number, "0123456789") != ""
	})
}

// view returns the engine's path for one of the host's.
func (e engine) view(file string) string {
	for _, original := range e.originals {
		if dir := path.Dir(original); fsutil.Within(file, dir) {
			return original + strings.TrimPrefix(file, dir)
		}
	}
	return file
}

// withRootAtHome gives uid 0, which is the user under rootless Docker, the user's
// home: ssh and Java ask /etc/passwd for it.
func withRootAtHome(steps []plan.Step, home string) []plan.Step {
	const passwd, uidField, homeField = "/etc/passwd", 2, 5
	data, err := os.ReadFile(passwd)
	for _, step := range steps {
		if step.Target == passwd && step.Op == plan.Hide {
			return steps
		} else if step.Target == passwd && step.Op == plan.File {
			data, err = step.Data, nil
		}
	}
	if err != nil || strings.ContainsAny(home, ":\n") {
		return steps
	}
	lines := strings.Split(string(data), "\n")
	for i, line := range lines {
		if fields := strings.Split(line, ":"); len(fields) > homeField && fields[uidField] == "0" {
			fields[homeField] = home
			lines[i] = strings.Join(fields, ":")
		}
	}
	return append(slices.Clip(steps), plan.Step{Op: plan.File, Target: passwd, Data: []byte(strings.Join(lines, "\n")), ReadOnly: true, Optional: true, Why: "the user's account"})
}
