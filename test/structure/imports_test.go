// Package structure checks the shape of the repository rather than its behaviour.
package structure

import (
	"flag"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const top = "../../"

var update = flag.Bool("update", false, "rewrite cmd/paddock/modules.txt")

// layers lists the folders of internal, highest first. A package may import
// from its own layer and from lower ones.
var layers = [][]string{
	{"cli", "server"},
	{"audit", "desktop", "srt", "mockmodel"},
	{"sandbox"},
	{"boundary", "link", "gateway", "stage", "guard", "control", "watch", "claudebox", "hosting", "bridge", "hermes", "conversation", "remote"},
	{
		"guest", "plan", "image", "probe", "toolchain", "gitconfig", "caches", "limits", "secret", "standin", "journal",
		"config", "registry", "cloud", "mcp", "agentstate", "terminal", "secretref", "catrust", "learn", "observe", "account", "provenance",
	},
	{"profile"},
	{"policy", "wire", "netns", "gitrepo", "keyfile", "sshbroker"},
	{"fault", "release", "fsutil", "kernel", "userenv", "warm"},
}

// forbidden gives the reason why paddock must not link each of these. Every
// start pays for what is linked.
var forbidden = map[string]string{
	"connectrpc.com/":        "RPC belongs to a server",
	"google.golang.org/":     "RPC belongs to a server",
	"k8s.io/":                "Kubernetes belongs to a server",
	"github.com/prometheus/": "metrics belong to a server",
	"modernc.org/":           "a database belongs to a server",
	"database/sql":           "a database belongs to a server",
	"net/http/pprof":         "it registers handlers that show memory, which holds secrets",
	"runtime/cgo":            "the binary is static",
	"testing":                "it is for tests",
	"paddock/test/":          "it is for tests",
}

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	cmd := exec.Command("go", append([]string{"list"}, args...)...)
	cmd.Dir, cmd.Stderr = top, os.Stderr
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux")
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	sourceFiles(t) // reading them tells `go test` when its cached result is stale
	return strings.Split(strings.TrimSpace(string(output)), "\n")
}

// layerOf returns the index in layers of a package of internal, or -1.
func layerOf(path string) int {
	folder, _, _ := strings.Cut(strings.TrimPrefix(path, "paddock/internal/"), "/")
	return slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, folder) })
}

func TestImportsPointDownwards(t *testing.T) {
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./internal/...") {
		words := strings.Fields(line)
		importer := words[0]
		if layerOf(importer) < 0 {
			t.Errorf("%s is in no layer; add it to the list in this file", importer)
		}
		for _, imported := range words[1:] {
			if strings.HasPrefix(imported, "paddock/") && !strings.HasPrefix(imported, "paddock/integrations/") && layerOf(imported) < layerOf(importer) {
				t.Errorf("%s imports %s, which is not below it", importer, imported)
			}
		}
	}
}

func TestPaddockLinksNoServerLibrary(t *testing.T) {
	for _, linked := range goList(t, "-deps", "./cmd/paddock") {
		for banned, reason := range forbidden {
			if linked == banned || strings.HasSuffix(banned, "/") && strings.HasPrefix(linked, banned) {
				t.Errorf("cmd/paddock links %s: %s", linked, reason)
			}
		}
	}
}

// A new dependency runs outside every sandbox, so it must show in review.
func TestModuleListIsCurrent(t *testing.T) {
	const list = top + "cmd/paddock/modules.txt"
	modules := goList(t, "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}}{{end}}{{end}}", "./cmd/paddock")
	slices.Sort(modules)
	modules = slices.Compact(modules)
	if *update {
		if err := os.WriteFile(list, []byte(strings.Join(modules, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff(strings.Fields(read(t, list)), modules); diff != "" {
		t.Errorf("cmd/paddock links other modules than are listed; if that is meant, run `go test ./test/structure -update`\n%s", diff)
	}
}
