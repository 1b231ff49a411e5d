package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"paddock/test/rig"
)

// Each of these rows does a job at its usual size and at ten times that.
func init() {
	for _, r := range []row{
		{name: "scale-files", title: "start and exit of `true`, by the project's files", unit: "ms", rounds: 7, prepare: scaleFiles, base: "50000"},
		{name: "scale-rules", title: "start and 200 connections, by host rules", unit: "ms", rounds: 7, prepare: scaleRules, base: "1000"},
		{name: "scale-connections", title: "opening connections and keeping them open", unit: "ms", rounds: 3, prepare: scaleConnections(false), base: "200"},
		{name: "scale-connections-memory", title: "memory (PSS) with those open", unit: "MiB", rounds: 1, prepare: scaleConnections(true), base: "200"},
		{name: "scale-sandboxes", title: "starting sandboxes in one project and keeping them up", unit: "ms", rounds: 5, prepare: scaleSandboxes(false, (*lab).paddock), base: "20"},
		{name: "scale-sandboxes-memory", title: "memory (PSS) of them all", unit: "MiB", rounds: 1, prepare: scaleSandboxes(true, (*lab).paddock), base: "20"},
	} {
		r.target = atMostTimes(10)
		rows = append(rows, r)
	}
	rows = append(rows,
		row{name: "scale-bubblewrap", title: "starting bubblewraps and keeping them up", unit: "ms", rounds: 5, prepare: scaleSandboxes(false, (*lab).bubblewrap), base: "20"},
		row{name: "large-touch", title: "`touch x` in a project of 50,000 files", unit: "ms", rounds: 30, prepare: largeTouch, base: "empty project"},
		row{name: "large-status", title: "`git status` with 50,000 tracked files", unit: "ms", rounds: 11, prepare: largeStatus, base: "no sandbox"},
	)
}

func largeTouch(l *lab) []contender {
	return each(l.elapsed("sh", "-c", "rm -f x; touch x"),
		l.paddock().called("empty project"), l.paddock().in(l.project(50_000)).called("50,000 files"))
}

func largeStatus(l *lab) []contender {
	large := l.project(50_000)
	l.In(large).Outside("git add . && git -c gc.auto=0 commit -qm files").OK()
	return each(l.elapsed("git", "status"), l.none().in(large), l.paddock().in(large))
}

func tenfold(usual int, prepare func(size int) func() float64) []contender {
	return []contender{
		{name: strconv.Itoa(usual), sample: prepare(usual)},
		{name: strconv.Itoa(10 * usual), sample: prepare(10 * usual)},
	}
}

func scaleFiles(l *lab) []contender {
	return tenfold(50_000, func(files int) func() float64 {
		inside := l.paddock().in(l.project(files))
		return func() float64 { return l.elapsed("true")(inside) }
	})
}

func scaleRules(l *lab) []contender {
	server := l.World.HTTP(host, rig.Text("ok"))
	return tenfold(1000, func(rules int) func() float64 {
		var hosts strings.Builder
		for i := range rules / 2 {
			fmt.Fprintf(&hosts, `"h%d.example.com", "*.w%d.example.com",`, i, i)
		}
		policy := l.Write(fmt.Sprintf("~/%d.json", rules), `{"network": {"allowedDomains": [`+hosts.String()+`"`+host+`"]}}`)
		requests := l.elapsed("curl", "-fsS", "--fail-early", "-H", "Connection: close", server.URL+"/[1-200]")
		return func() float64 { return requests(l.paddock("--policy", policy)) }
	})
}

const holdConnections = `
import resource, socket, sys
most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
address, held = socket.gethostbyname(sys.argv[1]), []
for _ in range(int(sys.argv[2])):
    held.append(socket.create_connection((address, 7)))
    held[-1].sendall(b"\0")
    assert held[-1].recv(1) == b"\0"
print("ready", flush=True)
sys.stdin.read()
`

func scaleConnections(memory bool) func(*lab) []contender {
	return func(l *lab) []contender {
		l.World.TCP(host+":7", rig.Echo)
		return tenfold(200, func(connections int) func() float64 {
			argv := l.paddock("--allow-host", host).argv([]string{"python3", "-c", holdConnections, host, strconv.Itoa(connections)})
			return func() float64 { return l.holding(1, memory, argv) }
		})
	}
}

func scaleSandboxes(memory bool, sandbox func(*lab, ...string) wrapper) func(*lab) []contender {
	return func(l *lab) []contender {
		argv := sandbox(l).argv([]string{"sh", "-c", "echo ready; exec cat"})
		return tenfold(20, func(sandboxes int) func() float64 {
			return func() float64 { return l.holding(sandboxes, memory, argv) }
		})
	}
}

// usedMemory touches a share of memory for each start, and returns what frees each.
// A virtual machine is slow to give out memory that has lain unused, and otherwise
// only the larger job would need any.
func (l *lab) usedMemory(shares int) (releases []func()) {
	const share = 8 << 20
	for range shares {
		block, err := unix.Mmap(-1, 0, share, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_POPULATE)
		if err != nil {
			l.t.Fatalf("%v", err)
		}
		// Or each start would pay for a copy of its page tables.
		_ = unix.Madvise(block, unix.MADV_DONTFORK)
		releases = append(releases, func() { _ = unix.Munmap(block) })
	}
	return releases
}

// holding starts copies of a command that prints "ready" and waits for the end of
// its input. It returns the milliseconds until all are ready, or their MiB then.
func (l *lab) holding(copies int, memory bool, argv []string) (figure float64) {
	var started []*rig.Process
	for _, release := range l.usedMemory(copies) {
		release()
		began := time.Now()
		p := l.Start(argv...)
		p.Expect("ready")
		figure += time.Since(began).Seconds() * 1000
		started = append(started, p)
	}
	if memory {
		var pids []string
		for _, p := range started {
			pids = append(pids, strconv.Itoa(p.Pid))
		}
		figure = l.proportionalSize(pids...) / 1024
	}
	for _, p := range started {
		p.CloseStdin()
		p.Wait().OK()
	}
	return figure
}
