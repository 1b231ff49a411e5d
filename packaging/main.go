// Packaging builds paddock's packages and tarballs. `make package` runs it from
// the top of the repository.
package main

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"paddock/internal/cli"
)

var architectures = []string{"amd64", "arm64"}

// release is one run's settings.
type release struct {
	nfpm, ldflags, out string
	version            string
}

func main() {
	var r release
	flag.StringVar(&r.nfpm, "nfpm", "nfpm", "the nfpm program")
	flag.StringVar(&r.ldflags, "ldflags", "", "flags for the Go linker")
	flag.StringVar(&r.out, "out", "dist", "the folder to write to")
	flag.Parse()
	r.version, _, _ = strings.Cut(cli.Root().Version, " ")
	if err := r.build(); err != nil {
		fmt.Fprintln(os.Stderr, "packaging:", err)
		os.Exit(1)
	}
}

func (r release) build() error {
	work, err := os.MkdirTemp("", "paddock-package-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	// The tree is laid out as under /usr, or any other prefix.
	tree := filepath.Join(work, "tree")
	if err := writeShared(tree); err != nil {
		return err
	}
	if err := os.MkdirAll(r.out, 0o755); err != nil {
		return err
	}
	for _, arch := range architectures {
		if err := r.compile(tree, "linux", arch, "./cmd/paddock", "./cmd/paddockd"); err != nil {
			return err
		}
		if err := r.pack(tree, arch); err != nil {
			return err
		}
	}
	// paddockd and AppArmor are for Linux alone.
	if err := errors.Join(os.RemoveAll(tree+"/bin"), os.RemoveAll(tree+"/share/paddock/apparmor")); err != nil {
		return err
	}
	for _, arch := range architectures {
		if err := r.compile(tree, "darwin", arch, "./cmd/paddock"); err != nil {
			return err
		}
		if err := r.tarball(tree, "macos", arch); err != nil {
			return err
		}
	}
	return r.writeChecksums()
}

func (r release) pack(tree, arch string) error {
	settings := []string{"ARCH=" + arch, "VERSION=" + r.version, "TREE=" + tree}
	for _, format := range []string{"deb", "rpm", "archlinux"} {
		if err := run(settings, r.nfpm, "package", "--config", "packaging/nfpm.yaml", "--packager", format, "--target", r.out); err != nil {
			return err
		}
	}
	return r.tarball(tree, "linux", arch)
}

func (r release) compile(tree, system, arch string, programs ...string) error {
	return run([]string{"GOOS=" + system, "GOARCH=" + arch, "CGO_ENABLED=0"},
		append([]string{"go", "build", "-trimpath", "-ldflags", r.ldflags, "-o", filepath.Join(tree, "bin") + "/"}, programs...)...)
}

func (r release) tarball(tree, system, arch string) error {
	name := fmt.Sprintf("paddock-%s-%s-%s", r.version, system, arch)
	return writeTarball(filepath.Join(r.out, name+".tar.gz"), name, tree)
}

func (r release) writeChecksums() error {
	entries, err := os.ReadDir(r.out)
	if err != nil {
		return err
	}
	var sums strings.Builder
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), "paddock") || entry.IsDir() {
			continue
		}
		path := filepath.Join(r.out, entry.Name())
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(content), entry.Name())
		fmt.Println(path)
	}
	return os.WriteFile(filepath.Join(r.out, "SHA256SUMS"), []byte(sums.String()), 0o644)
}

func run(env []string, argv ...string) error {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = append(os.Environ(), env...)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.Join(argv, " "), err, output)
	}
	return nil
}
