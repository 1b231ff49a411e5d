package conformance

import (
	"testing"

	"paddock/test/rig"
)

func TestMCPServersAreOfferedWhatTheyName(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Setenv("DOCS_TOKEN", "made-up-docs-token")
	m.Write("~/tools/db/package.json", "{}")
	m.Write("~/tools/db/dist/index.js", "")
	m.Write("~/.ssh/id", "")
	m.Write("~/.codex/config.toml", `[mcp_servers]
db = {command = "node", args = ["~/tools/db/dist/index.js", "--key=~/.ssh/id", "${HOME}"], env_vars = ["DB_NAME"]}
docs = {url = "https://docs.test/mcp", bearer_token_env_var = "DOCS_TOKEN"}
off = {url = "https://off.test", enabled = false}`)
	m.Write(".mcp.json", `{"mcpServers": {"a": {"url": "https://project.test", "headers": {"A": "${DOCS_TOKEN}"}}}}`)
	m.Write("~/.gemini/settings.json", `{"mcpServers": `)
	const file = "~/.config/paddock/codex.json"

	m.Paddock("setup").OK().Prints("to read ~/tools/db,", "the real value of DB_NAME", "a stand-in for DOCS_TOKEN on docs.test:443", "--accept-mcp").
		Says("~/.gemini/settings.json").Lacks("off.test", "project.test", ".ssh")
	m.WantAbsent(file)

	asking := m.Terminal("paddock", "setup")
	asking.Expect("[y/N]")
	asking.Send("y" + rig.Enter)
	asking.Expect("[y/N]")
	asking.Send(rig.Enter)
	asking.Wait().OK()
	m.Outside("cat "+file).Prints("~/tools/db", "DB_NAME").Lacks("docs.test", ".ssh", `"~"`)

	m.Paddock("doctor", "--accept-mcp").Says("saved in").Matches(`ok +mcp:codex:docs`).Prints("is not offered")
	m.Inside("ls ~/tools/db; echo $DOCS_TOKEN; paddock why host docs.test:443", "--profile", "codex").OK().Prints("dist").Lacks("made-up-docs-token")
	m.WantFile("~/.gemini/settings.json", `{"mcpServers": `)
}
