//go:build rigs

package week

import (
	"fmt"
	"path/filepath"
	"strconv"
	"testing"
)

func init() {
	days = append(days,
		day{60, "Thursday: a database and an app, outside", stack},
		day{70, "Thursday: one package of the monorepo", monorepo},
		day{80, "Friday: a link and a screenshot", desktop},
	)
}

// app answers with what it reads from the database, as one container of a stack would from another.
const app = `const [port, database] = process.argv.slice(1)
require("http").createServer((_, response) => response.end(
	require("child_process").execFileSync("psql", ["-h", "127.0.0.1", "-p", database, "-d", "postgres", "-Atc", "select text from notes"])
)).listen(port, "127.0.0.1", () => console.log("listening"))`

// stack has its services on the loopback, where `docker compose` publishes ports.
func stack(t *testing.T, w *week) {
	installed, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	if len(installed) == 0 {
		t.Fatal("PostgreSQL is not installed; run `test/setup.sh rigs`")
	}
	server := w.In(w.Elsewhere)
	database := strconv.Itoa(w.FreePort())
	server.Exec(installed[0]+"/initdb", "--no-sync", "--auth", "trust", "--pgdata", "data").OK()
	server.Start(installed[0]+"/postgres", "-D", "data", "-h", "127.0.0.1", "-p", database, "-k", "", "-F").Expect("ready to accept connections")
	web := strconv.Itoa(w.FreePort())
	server.Start("node", "-e", app, web, database).Expect("listening")

	write := fmt.Sprintf(`psql -h localhost -p %s -d postgres -c "create table notes as select 'from inside' as text"`, database)
	w.Inside(write).Fails().Says("Connection refused", "paddock allow localhost:"+database)
	w.Paddock("allow", "localhost:"+database, "--save").OK()
	w.Inside(write).OK()
	w.Inside("curl -sS localhost:" + web).Fails().Says("paddock allow localhost:" + web)
	w.Inside("curl -sS localhost:"+web, "--allow-host", "localhost:"+web).OK().Is("from inside")

	socket := w.Elsewhere + "/docker.sock"
	w.Listen("unix", socket)
	w.Inside("true", "--allow-socket", socket).OK().Says("voids the sandbox")
}

func monorepo(_ *testing.T, w *week) {
	w.Write("packages/web/package.json", `{"name": "web", "version": "1.0.0"}`)
	const build = "echo built > ../../build.log"
	w.In("packages/web").Inside(build).Fails().Says("Read-only file system", "--allow-write ~/"+filepath.Base(w.Project))
	w.In("packages/web").Inside(build, "--allow-write", w.Project).OK()
	w.Outside("rm -r build.log packages/web").OK()
}

func desktop(_ *testing.T, w *week) {
	// The host's two programs are stand-ins: the machine has no display.
	opened := w.Elsewhere + "/opened"
	w.Script(w.Elsewhere+"/desktop/xdg-open", `echo "$1" > `+opened)
	w.Script(w.Elsewhere+"/desktop/wl-paste", `case $1 in --list-types) echo image/png ;; *) printf '\211PNG\r\n\032\nscreenshot' ;; esac`)
	user := w.With("WAYLAND_DISPLAY=wayland-0", "PATH="+w.Elsewhere+"/desktop:"+w.Getenv("PATH"))
	const link, paste = "xdg-open https://github.com/acme/app/pull/2", "xclip -selection clipboard -t image/png -o"
	user.Inside(link).Fails().Says("--open-links")
	user.Inside(paste).Fails().Says("--paste-images")
	user.Inside(link+" && "+paste, "--open-links", "--paste-images").OK().Prints("screenshot")
	w.Outside("until grep -s pull/2 " + opened + "; do sleep 0.05; done").OK()
}
