package conformance

import (
	"testing"

	"paddock/internal/boundary"
	"paddock/test/rig"
)

func policyAllowing(host string) string { return `{"network": {"allowedDomains": ["` + host + `"]}}` }

func TestUsersFilesAddForEveryAgentAndForOne(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.World.HTTPS("docs.test", rig.Text("site"))
	m.Write("~/notes/a", "folder")
	m.Inside("curl -sS https://docs.test").Fails()

	m.Policy("\ufeff{\r\n// for all\r\n\"network\": {\"allowedDomains\": [\"DOCS.test.\",]},}")
	m.Write("~/.config/paddock/pi.json", `{"filesystem": {"allowRead": ["~/notes"]}}`)
	const line = "curl -sS https://docs.test && cat ~/notes/a"
	m.Inside(line, "--profile", "pi").OK().Is("sitefolder")
	m.Inside(line).Fails().Is("site")
	m.Paddock("policy", "show", "pi").OK().Matches(`docs\.test +~/.config/paddock/base.json:3`).Matches(`~/notes +~/.config/paddock/pi.json:1`)
}

func TestAProjectsPolicyWidensOnlyWhileTrusted(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.World.HTTPS("docs.test", rig.Text("site"))
	m.Write("private", "hidden text")
	m.Write("team.json", policyAllowing("docs.test"))
	m.Write(".paddock.json", `{"extends": ["./team.json"], "filesystem": {"denyRead": ["private"]}}`)
	const line = "cat private; curl -sS https://docs.test"
	m.Inside(line).Fails().Lacks("hidden text").Says("not trusted", "paddock policy trust")

	m.Inside("paddock policy trust").Exits(125).Says("inside a sandbox")
	m.Paddock("policy", "trust").OK().Prints("team.json", "docs.test")
	m.Inside(line).OK().Is("site").Lacks("not trusted")

	m.Inside("touch control && echo '{}' > team.json").Fails()
	m.WantFile("control", "")
	m.Write("team.json", policyAllowing("docs.test")+"\n")
	m.Inside(line).Fails().Says("not trusted")
}

func TestASandboxCannotRewriteALinkedPolicy(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Mkdir("~/.config/paddock")
	for _, name := range []string{"base.json", "codex.json"} {
		m.Symlink(m.Write("dotfiles/"+name, "{}"), "~/.config/paddock/"+name)
	}
	m.Inside(`for f in base codex other; do echo changed > dotfiles/$f.json; done`).OK()
	m.WantFile("dotfiles/base.json", "{}")
	m.WantFile("dotfiles/codex.json", "{}")
	m.WantFile("dotfiles/other.json", "changed\n")
}

func TestFlagsDoNotLiftTheMachinesPolicy(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.World.HTTPS("no.test", rig.Text("site"))
	m.Write("~/vault/a", "file")
	m.Symlink("~/vault/a", "~/link")
	const line = "cat ~/vault/a; curl -sS https://no.test"
	flags := []string{"--allow-read", "~/vault/a", "--allow-read", "~/link", "--allow-host", "no.test"}
	m.Inside(line, flags...).OK().Is("filesite")
	m.Write("/etc/paddock/policy.json", `{"filesystem": {"denyRead": ["~/vault"]}, "network": {"deniedDomains": ["no.test"]}}`)
	m.Inside(line, flags...).Fails().Is("").Says("this machine's policy", "/etc/paddock/policy.json")
}

func TestABadFlagOrFileStopsTheStart(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Inside("touch ran", "--allow-host", "https://docs.test/x").Exits(125).Says("--allow-host", `"docs.test"`)
	m.Inside("touch ran", "--profile", "clod").Exits(125).Says("claude")
	m.Write("~/.config/paddock/codex.json", "{\n\"netwrok\": {}}")
	m.Inside("touch ran", "--profile", "codex").Exits(125).Says("codex.json:2", `"network"`)
	m.Paddock("policy", "check").Exits(125).Says("codex.json:2")
	m.WantAbsent("ran")
}

func TestAnImportedPolicyIsNoWiderThanItsOriginal(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.World.HTTPS("api.test", rig.Text("hello"))
	m.World.HTTPS("github.com", rig.Text("built in"))
	m.Mkdir("out")
	m.Write("srt.json", `{"network": {"allowedDomains": ["api.test"]}, "filesystem": {"allowWrite": ["out"]}}`)
	m.Write("~/policy.json", m.Paddock("policy", "import", "srt.json").OK().Says("warning").Stdout)
	m.Paddock("policy", "check", m.Path("~/policy.json")).OK()
	m.Inside("curl -sS https://api.test; curl -sS https://github.com; touch out/a b", "--policy", m.Path("~/policy.json")).Fails().Is("hello")
	m.WantFile("out/a", "")
	m.WantAbsent("b")
	m.Inside("curl -sS https://github.com").OK()
}

func TestAnImportKeepsWhatSrtRefusesWithoutBeingTold(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.World.HTTPS("api.test", rig.Text("hello"))
	m.World.Point("own.test", rig.MachineAddress)
	own := m.ServeTCP("tcp", rig.MachineAddress+":8000", rig.Greet("HTTP/1.0 200 OK\r\n\r\n"))
	m.Write("srt.json", `{"network": {"allowedDomains": ["own.test"], "allowRead": ["api.test"], "allowWrite": ["api.test/up"]}}`)
	imported := m.Write("~/policy.json", m.Paddock("policy", "import", "srt.json").OK().Stdout)

	m.Inside("curl -sS https://api.test && curl -sS -X GET -d x https://api.test/up", "--policy", imported).OK().Is("hellohello")
	m.Inside("curl -sS -X GET -d x https://api.test", "--policy", imported).Prints("bodyIsWrite").Lacks("hello")
	flags := []string{"--policy", imported}
	if !rig.Has(boundary.AnyPort) {
		flags = append(flags, "--allow-host", "own.test:8000")
	}
	m.Inside("curl -sS http://own.test:8000", flags...).Says("denyOwnAddresses")
	if own.Connections() > 0 {
		t.Error("a name led to the machine's own address")
	}
	if !rig.Has(boundary.Addresses) {
		return
	}
	m.Inside("curl -sS http://own.test:8000", "--policy", imported, "--allow-host", rig.MachineAddress)
	rig.Eventually(t, "the listed address is reached", func() bool { return own.Connections() > 0 })
}
