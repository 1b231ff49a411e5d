//go:build rigs

package conformance

import (
	"fmt"
	"image/png"
	"path/filepath"
	"strings"
	"testing"

	"paddock/internal/boundary"
	"paddock/test/rig"
)

func TestS2JavaDownloadsWithNoProxyFlags(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.World.HTTPS("repo.test", rig.Text("the artifact"))
	m.Write("Get.java", `import java.net.URI;
import java.net.http.*;

public class Get {
    public static void main(String[] args) throws Exception {
        System.out.println(new String(URI.create(args[0]).toURL().openStream().readAllBytes()));
        var request = HttpRequest.newBuilder(URI.create(args[0])).build();
        var response = HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString());
        System.out.println(response.version() + " " + response.body());
    }
}`)
	// As a company would, put the CA in the store that Debian's Java reads.
	m.Outside("keytool -importcert -noprompt -storetype JKS -storepass changeit -keystore ~/cacerts -file " + m.World.CAFile).OK()
	m.Copy(m.Path("~/cacerts"), "/etc/ssl/certs/java/cacerts")

	m.Inside("javac Get.java && java Get https://repo.test/a.jar", "--allow-host", "repo.test").
		OK().Is("the artifact\nHTTP_2 the artifact")
	m.Inside("java Get https://repo.test/a.jar").Fails().Says("repo.test")
}

func TestS3GitClonesOverSSH(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	server := m.In(m.Elsewhere)
	server.Write("repo/file", "served")
	repo := server.Repo("repo")
	server.Outside("ssh-keygen -q -t ed25519 -N '' -f host_key").OK()
	m.Outside("ssh-keygen -q -t ed25519 -N '' -f deploy_key").OK()
	m.Write("known_hosts", "git.test "+server.Read("host_key.pub"))
	config := server.Write("sshd_config", fmt.Sprintf(
		"ListenAddress %s\nHostKey %s\nAuthorizedKeysFile %s\nPidFile none\nStrictModes no\n",
		m.World.Address("git.test"), server.Path("host_key"), m.Path("deploy_key.pub")))
	m.World.Start(rig.Tool(t, "sshd"), "-D", "-e", "-f", config).Expect("Server listening")

	// ssh refuses an included file unless root or the user owns it, and inside a
	// user namespace root's files seem to be nobody's.
	m.Write("/etc/ssh/ssh_config", "Include /etc/ssh/ssh_config.d/*.conf\n")
	m.Write("/etc/ssh/ssh_config.d/company.conf", "Host work\n\tHostName git.test\n")
	ssh := fmt.Sprintf("ssh -i %s -o UserKnownHostsFile=%s -o BatchMode=yes", m.Path("deploy_key"), m.Path("known_hosts"))
	clone := fmt.Sprintf("GIT_SSH_COMMAND='%s' git clone -q work:%s", ssh, repo)

	m.Inside(clone + " refused").Fails().Says("git.test")
	m.Inside(clone+" cloned", "--allow-host", "git.test").OK().Lacks("owner")
	m.WantFile("cloned/file", "served")
}

func TestS4DatabaseOnItsListedPortOnly(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	installed, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	if len(installed) == 0 {
		t.Fatal("PostgreSQL is not installed; run `test/setup.sh rigs`")
	}
	server := m.In(m.Elsewhere)
	server.PrependPath(installed[0])
	server.Exec("initdb", "--no-sync", "--pgdata", "data").OK()
	server.Write("data/pg_hba.conf", "host all all all trust\n")
	m.World.Start(installed[0]+"/postgres", "-D", server.Path("data"), "-h", m.World.Address("db.test"), "-p", "5432", "-k", "").
		Expect("ready to accept connections")
	other := m.World.TCP("db.test:5433", rig.Greet("other service"))
	m.Policy(`{"network": {"allowedDomains": ["db.test:5432"]}}`)

	m.Inside("psql -h db.test -d postgres -Atc 'select 6 * 7'").OK().Is("42")
	m.Inside("socat -u TCP:db.test:5433 -").Is("").Says("db.test:5433")
	if n := other.Connections(); n != 0 {
		t.Errorf("the unlisted port got %d connections", n)
	}
	m.Outside("socat -u TCP:db.test:5433 -").OK().Is("other service")
}

func TestS29UVReusesItsCache(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.UseRigs("uv", "python3")
	m.Write("wheel/greeting.py", `TEXT = "hello from a wheel"`)
	m.Write("wheel/greeting-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n")
	m.Write("wheel/greeting-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
	m.Write("wheel/greeting-1.0.dist-info/RECORD", "")
	m.In("wheel").Outside("python3 -m zipfile -c ../greeting-1.0-py3-none-any.whl *").OK()
	m.Write("pyproject.toml", `[project]
name = "app"
version = "1.0"
requires-python = ">=3.13"
dependencies = ["greeting"]

[tool.uv.sources]
greeting = {path = "greeting-1.0-py3-none-any.whl"}
`)
	// uv gives a wheel a random name in its cache each time that it unpacks it.
	const run = `rm -rf .venv; uv run python -c 'import greeting; print(greeting.TEXT)' && find "$(uv cache dir)" -name greeting.py`
	first := m.Inside(run).OK().Prints("hello from a wheel", "/greeting.py")
	m.Inside(run).OK().Is(first.Stdout)
	m.WantAbsent("~/.cache/uv")
}

func TestS33ChromiumTakesAScreenshot(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct{ policy, flags string }{
		"without its own sandbox": {`{}`, "--no-sandbox"},
		"with its own sandbox":    {`{"process": {"allowNested": true}}`, ""},
	} {
		t.Run(name, func(t *testing.T) {
			if tt.flags == "" {
				rig.Needs(t, boundary.Nested)
			}
			m := rig.New(t)
			m.Policy(tt.policy)
			m.Write("index.html", `<body style="background: #00ff00">`)
			m.Inside(`python3 -m http.server --bind 127.0.0.1 8000 2>/dev/null &
				until curl -fs localhost:8000 >/dev/null; do sleep 0.1; done
				chromium --headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update \
					--user-data-dir="$(mktemp -d)" --screenshot=shot.png ` + tt.flags + ` http://localhost:8000`).OK()
			shot, err := png.Decode(strings.NewReader(m.Read("shot.png")))
			if err != nil {
				t.Fatal(err)
			}
			if r, g, b, _ := shot.At(10, 10).RGBA(); r != 0 || g != 0xffff || b != 0 {
				t.Errorf("the page is %v, not green", shot.At(10, 10))
			}
		})
	}
}

// `make bench ROWS=globs` has the time that this takes.
func TestS41PatternsHoldInAHugeProject(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Tree(".", 300_000)
	m.Symlink("..", "d0/loop")
	var flags, hidden []string
	for i := range 15 {
		flags = append(flags, "--deny-read", fmt.Sprintf("**/*.key%d", i))
		hidden = append(hidden, m.Write(fmt.Sprintf("d%d/d99/d9/a.key%d", 2*i+1, i), "hidden\n"))
	}
	read := "cat " + strings.Join(hidden, " ") + " d0/loop/d1/d99/d9/a.key0 " + m.Write("d29/d99/d9/a.txt", "neighbour\n")

	m.Inside(read, flags...).Is("neighbour")
	m.Inside(read).OK().Is(strings.Repeat("hidden\n", 16) + "neighbour")
}
