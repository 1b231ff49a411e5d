package main

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"paddock/test/rig"
)

// host is the server of the network rows.
const host = "bench.test"

var rows = []row{
	{
		name: "start", title: "start and exit of `true`, default policy, network up", unit: "ms",
		rounds: 100, prepare: start, base: "bubblewrap", target: atMostTimes(2.5),
	},
	{
		name: "start-large", title: "the same in a project of 50,000 files", unit: "ms",
		rounds: 50, prepare: startLarge, base: "paddock, empty project", target: atMostTimes(1.5),
	},
	{
		name: "start-secret", title: "the same with a secret, which only its user pays for", unit: "ms",
		rounds: 50, prepare: startSecret, base: "paddock, no secret",
	},
	{
		name: "download", title: "HTTPS download of 256 MiB", unit: "MiB/s",
		rounds: 21, prepare: download, base: "no sandbox", target: atLeastTimes(0.8),
	},
	{
		name: "download-secret", title: "the same through a host with a secret", unit: "MiB/s",
		rounds: 7, prepare: downloadSecret, base: "no sandbox", target: atLeastTimes(0.4),
	},
	{
		name: "connect", title: "a new connection with one small request", unit: "ms",
		rounds: 21, prepare: connect, base: "no sandbox", target: atMostTimes(3),
	},
	{
		name: "files", title: "unpack, search and delete 3,000 files, start included", unit: "ms",
		rounds: 11, prepare: files, base: "no sandbox", target: atMostTimes(1.2),
	},
	{
		name: "memory", title: "memory of an idle sandbox, all processes (PSS)", unit: "MiB",
		rounds: 1, prepare: memory, base: "bubblewrap", target: atMost(20, "MiB"),
	},
	{
		name: "shim", title: "start of an agent that does nothing, by its name", unit: "ms",
		rounds: 100, prepare: shim, base: "paddock run", target: addsAtMost(2, "ms"),
	},
	{
		name: "exec", title: "`true` in a sandbox that is already up", unit: "ms",
		rounds: 100, prepare: execute, base: "bubblewrap", target: atMostTimes(1),
	},
	{
		name: "stage", title: "start and exit of `true` with --stage", unit: "ms",
		rounds: 50, prepare: stage, base: "empty project", target: atMostTimes(1.25),
	},
	{
		name: "globs", title: "start and exit of `true` among 300,000 files, with `**` rules", unit: "ms",
		rounds: 5, prepare: globs, base: "1 pattern", target: atMost(2000, "ms"),
	},
}

func start(l *lab) []contender {
	return each(l.elapsed("true"), l.none(), l.bubblewrap(), l.srt(), l.paddock())
}

// project makes another repository, with that many files.
func (l *lab) project(files int) string {
	dir := l.Tree(l.Repo(fmt.Sprint("~/large-", files)), files)
	unix.Sync() // so that writing them out does not fall on the samples
	return dir
}

func startLarge(l *lab) []contender {
	large := l.project(50_000)
	return append([]contender{l.barePasses(large)}, each(l.elapsed("true"), l.bubblewrap().in(large), l.srt().in(large),
		l.paddock().called("paddock, empty project"), l.paddock().in(large))...)
}

func (l *lab) paddockWithSecret() wrapper {
	l.Write("~/token", "made-up-"+rand.Text())
	policy := l.Write("~/secret.json", `{"secrets": {"TOKEN": {"from": "file:~/token", "hosts": ["`+host+`"]}}}`)
	return l.paddock("--policy", policy).called("paddock, with a secret")
}

func startSecret(l *lab) []contender {
	return each(l.elapsed("true"), l.paddock().called("paddock, no secret"), l.paddockWithSecret())
}

// downloading serves a large file, and samples the speed at which curl gets it.
func (l *lab) downloading() func(wrapper) float64 {
	const mebibytes = 256
	block := make([]byte, 1<<20)
	rand.Read(block)
	server := l.World.HTTPS(host, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(mebibytes<<20))
		for range mebibytes {
			_, _ = w.Write(block) // curl reports a short body
		}
	}))
	// Over HTTP/2 the server is the slowest part, which would flatter a sandbox.
	return l.printed(1.0/(1<<20),
		`curl -fsS --http1.1 -H "Authorization: Bearer $TOKEN" -o /dev/null -w '%{speed_download}' `+server.URL)
}

// sharingNetwork is as near as bubblewrap comes: it has all of the network or none.
func (l *lab) sharingNetwork() wrapper {
	return l.bubblewrap("--share-net").called("bubblewrap, unfiltered")
}

func download(l *lab) []contender {
	return each(l.downloading(), l.none(), l.sharingNetwork(), l.srt(), l.paddock("--allow-host", host))
}

func downloadSecret(l *lab) []contender {
	return each(l.downloading(), l.none(), l.paddockWithSecret())
}

func connect(l *lab) []contender {
	server := l.World.HTTP(host, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Connection", "close")
		fmt.Fprint(w, "ok")
	}))
	requests := l.printed(1000,
		`curl -fsS --fail-early -H 'Connection: close' -o /dev/null -w '%{time_total} ' '`+server.URL+`/[1-200]'`)
	return each(requests, l.none(), l.sharingNetwork(), l.srt(), l.paddock("--allow-host", host))
}

func files(l *lab) []contender {
	l.Tree("package", 3000)
	l.Outside(`for file in package/*/*/*/*; do printf '%2000s needle\n' >"$file"; done
		tar cf package.tar package && rm -r package`).OK()
	work := l.elapsed("sh", "-c", `tar xf package.tar && test "$(grep -rl needle package | wc -l)" = 3000 && rm -r package`)
	return each(work, l.none(), l.bubblewrap("--bind", l.Project, l.Project), l.srt(), l.paddock())
}

func memory(l *lab) []contender {
	return each(l.idleMemory, l.none(), l.bubblewrap(), l.srt(), l.paddock())
}

func shim(l *lab) []contender {
	l.Copy(rig.Tool(l.t, "true"), "~/.local/bin/opencode")
	l.PrependPath("~/.local/bin")
	l.Paddock("setup").OK()
	l.PrependPath("~/.local/share/paddock/bin")
	l.Outside("command -v opencode").Is(l.Path("~/.local/share/paddock/bin/opencode"))
	return each(l.elapsed("opencode"), l.paddock().called("paddock run"), l.none().called("shim"))
}

func execute(l *lab) []contender {
	name := l.Paddock("start").OK().Out()
	l.t.Cleanup(func() { l.Paddock("stop", name).OK() })
	running := wrapper{name: "paddock exec", m: l.Machine, prefix: rig.PaddockArgs("exec", name, "--")}
	return each(l.elapsed("true"), l.none(), l.bubblewrap(), running)
}

func stage(l *lab) []contender {
	staged := l.paddock("--stage")
	return each(l.elapsed("true"), l.paddock().called("without --stage"),
		staged.called("empty project"), staged.in(l.project(50_000)).called("50,000 files"))
}

func globs(l *lab) []contender {
	large := l.project(300_000)
	l.In(large).Symlink("..", "d0/loop")
	hiding := func(patterns int) wrapper {
		var flags []string
		for _, extension := range strings.Fields("pem key p12 pfx jks kdbx tfstate ovpn gpg asc crt der csr keytab ppk")[:patterns] {
			flags = append(flags, "--deny-read", "**/*."+extension)
		}
		return l.paddock(flags...).in(large)
	}
	return each(l.elapsed("true"), hiding(1).called("1 pattern"), hiding(15).called("15 patterns"))
}
