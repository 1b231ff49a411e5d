package main

import (
	"fmt"
	"net/http"
	"strings"
)

func init() {
	rows = append(rows, row{
		name: "go-build", title: "`go build` of 20 packages after a change to all, start included", unit: "ms",
		rounds: 7, prepare: goBuild, base: "no sandbox",
	}, row{
		name: "npm-install", title: "`npm install` of 40 packages from a local registry, start included", unit: "ms",
		rounds: 5, prepare: npmInstall, base: "no sandbox",
	}, row{
		name: "git-clone", title: "`git clone` of 3,000 files over HTTPS, start included", unit: "ms",
		rounds: 7, prepare: gitClone, base: "no sandbox",
	})
}

// job times a line of sh that needs the project and the bench host.
func (l *lab) job(line string) []contender {
	bubblewrap := l.bubblewrap("--share-net", "--bind", l.Home, l.Home, "--tmpfs", "/tmp").called("bubblewrap, unfiltered")
	return each(l.elapsed("sh", "-ec", line), l.none(), bubblewrap, l.paddock("--allow-host", host))
}

func goBuild(l *lab) []contender {
	l.Use("go")
	l.Write("go.mod", "module job\n\ngo 1.24\n")
	var imports strings.Builder
	for i := range 20 {
		l.Write(fmt.Sprintf("p%d/p.go", i), "package p\n\nimport \"job/stamp\"\n\nfunc init() { println(stamp.Value) }\n")
		fmt.Fprintf(&imports, "import _ \"job/p%d\"\n", i)
	}
	l.Write("main.go", "package main\n\n"+imports.String()+"\nfunc main() {}\n")
	l.Mkdir("stamp")
	return l.job(`echo "package stamp; const Value = $(date +%s%N)" >stamp/stamp.go; go build -buildvcs=false -o job .`)
}

func npmInstall(l *lab) []contender {
	l.Tree("~/source/package", 50)
	l.Mkdir("~/registry")
	var names []string
	for i := range 40 {
		name := fmt.Sprint("part-", i)
		manifest := `"name": "` + name + `", "version": "1.0.0"`
		l.Write("~/source/package/package.json", "{"+manifest+"}")
		l.Outside("tar czf ~/registry/" + name + ".tgz -C ~/source package").OK()
		l.Write("~/registry/"+name, `{"name": "`+name+`", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {`+
			manifest+`, "dist": {"tarball": "https://`+host+`/`+name+`.tgz"}}}}`)
		names = append(names, name)
	}
	server := l.World.HTTPS(host, http.FileServer(http.Dir(l.Path("~/registry"))))
	l.Write("package.json", "{}")
	l.Setenv("NODE_EXTRA_CA_CERTS", l.World.CAFile)
	return l.job("rm -rf node_modules cache; npm install --no-save --no-audit --no-fund --no-update-notifier --cache cache --registry " +
		server.URL + " " + strings.Join(names, " "))
}

func gitClone(l *lab) []contender {
	l.Tree("~/source", 3000)
	l.Outside(`for file in ~/source/*/*/*/*; do printf '%2000s\n' "$file" >"$file"; done`).OK()
	l.Repo("~/source")
	l.Outside("git clone -q --bare ~/source ~/served/source.git && cd ~/served/source.git && git repack -qad && git update-server-info").OK()
	server := l.World.HTTPS(host, http.FileServer(http.Dir(l.Path("~/served"))))
	return l.job("git clone -q " + server.URL + "/source.git clone; rm -rf clone")
}
