//go:build rigs

// Package packaging checks what `make package` writes, and that paddock works
// once it is installed away from its source.
package packaging

import (
	"debug/elf"
	"debug/macho"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"paddock/internal/mockmodel"
	"paddock/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// build runs a line of sh in dir as whoever runs the suite, whose Go caches it uses.
func build(t *testing.T, dir, line string, variables ...string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", line)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), variables...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", line, err, output)
	}
	return strings.TrimSpace(string(output))
}

// bareMachine has no paddock on its PATH.
func bareMachine(t *testing.T) *rig.Machine {
	t.Helper()
	m := rig.New(t)
	m.Setenv("PATH", "/usr/bin:/bin:/usr/sbin:/sbin")
	return m
}

// runsARealAgent has Claude Code take a turn under the paddock on m's PATH.
func runsARealAgent(t *testing.T, m *rig.Machine) {
	t.Helper()
	m.UseRigs("claude")
	model := &mockmodel.Model{Key: "sk-ant-made-up-for-a-test", Commands: []string{"cat ~/notes >copied; echo edited >file"}}
	m.Setenv("ANTHROPIC_BASE_URL", m.World.HTTPS("model.test", model).URL)
	m.Setenv("ANTHROPIC_API_KEY", model.Key)
	m.Setenv("NODE_EXTRA_CA_CERTS", m.World.CAFile)
	m.Write("~/notes", "private")
	m.Repo(".")

	m.Outside("paddock run --allow-host model.test claude -p --dangerously-skip-permissions go").OK().Prints(mockmodel.Closing)
	m.WantFile("file", "edited\n")
	m.WantFile("copied", "")
}

func TestPackages(t *testing.T) {
	t.Parallel()
	dist := rig.SharedDir(t)
	build(t, rig.Source(), `make package DIST="$OUT" COMMIT=0123456789ab`, "OUT="+dist)
	build(t, dist, "sha256sum --check --strict SHA256SUMS")

	for _, format := range []struct {
		pattern, unpack, prefix string
		machine                 elf.Machine
	}{
		{"*_amd64.deb", "dpkg-deb -x %s .", "usr", elf.EM_X86_64},
		{"*_arm64.deb", "dpkg-deb -x %s .", "usr", elf.EM_AARCH64},
		{"*.x86_64.rpm", "rpm2archive - <%s | tar xz", "usr", elf.EM_X86_64},
		{"*.aarch64.rpm", "rpm2archive - <%s | tar xz", "usr", elf.EM_AARCH64},
		{"*-x86_64.pkg.tar.zst", "tar xf %s", "usr", elf.EM_X86_64},
		{"*-aarch64.pkg.tar.zst", "tar xf %s", "usr", elf.EM_AARCH64},
		{"*-linux-amd64.tar.gz", "tar xf %s --strip-components=1", ".", elf.EM_X86_64},
		{"*-linux-arm64.tar.gz", "tar xf %s --strip-components=1", ".", elf.EM_AARCH64},
	} {
		t.Run(format.pattern, func(t *testing.T) {
			m := bareMachine(t)
			file := m.Outside("ls " + filepath.Join(dist, format.pattern)).OK().Out()
			m.Outside(strings.Replace(format.unpack, "%s", file, 1)).OK()
			m.In(format.prefix + "/share").Outside(`test -x ../bin/paddock && test -x ../bin/paddockd && ls man/man1/paddock.1.gz man/man1/paddockd-serve.1.gz man/man1/paddock-policy-check.1.gz \
				bash-completion/completions/paddock zsh/*/_paddock fish/vendor_completions.d/paddock.fish doc/paddock/LICENSE \
				&& grep userns paddock/apparmor/paddock && grep allowedDomains paddock/policy.schema.json`).OK()
			wantStatic(t, m.Path(format.prefix+"/bin/paddock"), format.machine)
		})
	}
	for arch, cpu := range map[string]macho.Cpu{"amd64": macho.CpuAmd64, "arm64": macho.CpuArm64} {
		t.Run("macos-"+arch, func(t *testing.T) {
			m := bareMachine(t)
			m.Outside("tar xf "+dist+"/*-macos-"+arch+".tar.gz --strip-components=1 && test -x bin/paddock && ls bin share/doc/paddock/docs share/paddock").
				OK().Prints("macos.md").Lacks("paddockd", "apparmor")
			program, err := macho.Open(m.Path("bin/paddock"))
			if err != nil {
				t.Fatal(err)
			}
			defer program.Close()
			if program.Cpu != cpu {
				t.Errorf("the program is for %v", program.Cpu)
			}
		})
	}
	t.Run("installed from the .deb", func(t *testing.T) { installDeb(t, dist) })
}

func wantStatic(t *testing.T, path string, machine elf.Machine) {
	t.Helper()
	program, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer program.Close()
	if program.Machine != machine || program.Section(".interp") != nil {
		t.Errorf("want a static program for %v; it is for %v, with the loader %v", machine, program.Machine, program.Section(".interp"))
	}
}

func installDeb(t *testing.T, dist string) {
	m := bareMachine(t)
	// dpkg fills a root of the user's, which is then laid over the machine's /usr.
	m.Write(m.Elsewhere+"/var/lib/dpkg/status", "")
	dpkg := "dpkg --root " + m.Elsewhere + " --log /dev/null --force-not-root --force-script-chrootless "
	m.Outside(dpkg + "--install " + dist + "/*_$(dpkg --print-architecture).deb").OK()
	m.Mount("overlay", "/usr", "overlay", "lowerdir="+m.Elsewhere+"/usr:/usr")

	m.Outside("command -v paddock; paddock --version").OK().Prints("/usr/bin/paddock", "0123456789ab")
	m.Outside("man --warnings paddock-run").OK().Prints("--allow-host").Quiet()
	m.Exec("fish", "-c", "complete -C 'paddock doc'").OK().Prints("doctor")
	m.Exec("zsh", "-fc", "autoload compinit; compinit -uD; echo $_comps[paddock]").OK().Is("_paddock")
	runsARealAgent(t, m)

	m.Outside(dpkg + "--purge paddock").OK()
	m.WantAbsent(m.Elsewhere + "/usr/bin/paddock")
}

func TestAppArmorProfileIsSwitchedOnOnlyWhereItParses(t *testing.T) {
	t.Parallel()
	m := rig.New(t, rig.AsRoot())
	install := m.Copy(rig.Source()+"/packaging/postinstall.sh", "postinstall")
	remove := m.Copy(rig.Source()+"/packaging/postremove.sh", "postremove")
	// The kernel is the real machine's, so no profile may be loaded into it.
	m.Script("~/bin/aa-enabled", "exit 1")
	m.PrependPath("~/bin")

	m.Admin(func() error { return os.RemoveAll("/etc/apparmor.d") })
	m.Mkdir("/etc/apparmor.d/abi")
	m.Exec(install).OK()
	m.WantAbsent("/etc/apparmor.d/paddock")

	m.Write("/etc/apparmor.d/abi/4.0", "")
	m.Exec(install).OK()
	m.Outside("readlink /etc/apparmor.d/paddock").Is("/usr/share/paddock/apparmor/paddock")

	m.Symlink("/removed/with/the/package", "/etc/apparmor.d/paddock")
	m.Exec(remove).OK()
	m.WantAbsent("/etc/apparmor.d/paddock")
}

func TestGoInstallFromACloneThatIsThenDeleted(t *testing.T) {
	t.Parallel()
	bin := rig.SharedDir(t)
	// The origin is made from the files at hand, so that edits are tested before they are committed.
	commit := build(t, t.TempDir(), `
		mkdir origin
		tar -C "$SOURCE" -c --exclude ./.git --exclude ./bin --exclude ./dist . | tar -C origin -x --no-same-owner
		git -C origin init -q -b main
		git -C origin add -A
		git -C origin -c user.name=Test -c user.email=dev@example.com commit -qm 'All of it'
		git clone -q "file://$PWD/origin" clone
		(cd clone && go install -buildvcs=true ./cmd/... && git rev-parse HEAD)
		rm -rf origin clone`,
		"SOURCE="+rig.Source(), "GOBIN="+bin, "GIT_CONFIG_GLOBAL=/dev/null")

	m := bareMachine(t)
	m.PrependPath(bin)
	m.Outside("paddock --version").OK().Prints(commit)
	runsARealAgent(t, m)
}
