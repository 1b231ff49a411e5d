package rig

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"paddock/internal/fsutil"
	"paddock/internal/policy"
)

// Binary returns the path of the paddock under test, which is on every
// machine's PATH.
func Binary() string { return filepath.Join(scratch, "bin", "paddock") }

// Boundary returns the name of the boundary under test.
func Boundary() string {
	if name := os.Getenv("PADDOCK_BOUNDARY"); name != "" {
		return name
	}
	return policy.DefaultBoundary
}

// Source returns the top of this repository, which the test user may not be
// able to read.
func Source() string {
	dir, _ := os.Getwd()
	for dir != filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
		dir = filepath.Dir(dir)
	}
	return dir
}

// Tools returns the folder that test/setup.sh installs into.
func Tools() string {
	if dir := os.Getenv("PADDOCK_TOOLS"); dir != "" {
		return dir
	}
	if os.Getuid() == 0 {
		return "/var/cache/paddock-tools"
	}
	cache, _ := os.UserCacheDir()
	return filepath.Join(cache, "paddock-tools")
}

func rigsPath() []string {
	return []string{filepath.Join(Tools(), "npm", "bin"), filepath.Join(Tools(), "conda", "bin")}
}

// Tool returns the path of a system program, or of go. A missing one fails the test.
func Tool(t TB, name string) string {
	t.Helper()
	dirs := systemPath
	if goTool, err := exec.LookPath("go"); err == nil && name == "go" {
		dirs = []string{filepath.Dir(fsutil.Resolve(goTool))}
	}
	return find(t, name, dirs, "test")
}

// RigsTool returns the path of a program that `test/setup.sh rigs` installs from
// npm or conda-forge: node (24), python3 (3.13 or later), uv, cargo, vault, bun,
// srt, pi, opencode, claude, codex, goose, gemini or copilot. A missing one fails the test.
func RigsTool(t TB, name string) string {
	t.Helper()
	return find(t, name, rigsPath(), "rigs")
}

func find(t TB, name string, dirs []string, group string) string {
	t.Helper()
	path := lookPath(name, dirs)
	if path == "" {
		t.Fatalf("%s is not installed in %v; run `test/setup.sh %s`", name, dirs, group)
	}
	return path
}

func lookPath(name string, dirs []string) string {
	for _, dir := range dirs {
		path := filepath.Join(dir, name)
		if info, err := os.Stat(path); err == nil && !info.IsDir() && info.Mode()&0o111 != 0 {
			return path
		}
	}
	return ""
}

// Use puts system programs, go among them, on the machine's PATH.
func (m *Machine) Use(names ...string) {
	m.t.Helper()
	for _, name := range names {
		if path := Tool(m.t, name); lookPath(name, m.path()) != path {
			m.PrependPath(filepath.Dir(path))
		}
	}
}

// UseRigs checks that each [RigsTool] named is there, and puts all of them
// first on the machine's PATH, Node 24 and Python included.
func (m *Machine) UseRigs(names ...string) {
	m.t.Helper()
	for _, name := range names {
		RigsTool(m.t, name)
	}
	if !m.Exists(Tools()) {
		m.showTools()
	}
	m.PrependPath(rigsPath()...)
}

func placeBinary(target string) error {
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	if built := os.Getenv("PADDOCK_BINARY"); built != "" {
		content, err := os.ReadFile(built)
		if err != nil {
			return fmt.Errorf("PADDOCK_BINARY: %w", err)
		}
		return os.WriteFile(target, content, 0o755)
	}
	build := exec.Command("go", "build", "-o", target, "paddock/cmd/paddock")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build paddock: %w\n%s", err, output)
	}
	return nil
}

// dependOnSources looks at paddock's sources, which is how `go test` learns
// that a result it has cached is stale once they change.
var dependOnSources = sync.OnceFunc(func() {
	for _, dir := range []string{"cmd", "internal"} {
		_ = filepath.Walk(filepath.Join(Source(), dir), func(string, fs.FileInfo, error) error { return nil })
	}
})
