//go:build rigs

package week

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"testing"

	"paddock/test/rig"
)

//go:embed testdata/mcp-server.js
var mcpServer string

func init() { days = append(days, day{35, "Wednesday: MCP servers", mcpServers}) }

// toolCaller is a model that calls both servers' tools, and then repeats their results.
func toolCaller(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	blocks, stop := []string{}, "tool_use"
	for _, server := range []string{"notes", "docs"} {
		blocks = append(blocks, fmt.Sprintf(`{"type": "tool_use", "id": "call_%s", "name": "mcp__%[1]s__lookup", "input": {}}`, server))
	}
	delta := `{"type": "input_json_delta", "partial_json": "{}"}`
	if at := bytes.Index(body, []byte(`"call_notes"`)); at >= 0 {
		results, _ := json.Marshal(string(body[at:min(len(body), at+4096)]))
		blocks, stop, delta = []string{`{"type": "text", "text": ""}`}, "end_turn", `{"type": "text_delta", "text": `+string(results)+`}`
	}
	w.Header().Set("Content-Type", "text/event-stream")
	event := func(kind, fields string) { fmt.Fprintf(w, "event: %s\ndata: {\"type\": %[1]q%s}\n\n", kind, fields) }
	const usage = `"usage": {"input_tokens": 1, "output_tokens": 1}`
	event("message_start", `, "message": {"id": "msg_`+stop+`", "type": "message", "role": "assistant", "model": "mock", "content": [], `+usage+`}`)
	for i, block := range blocks {
		event("content_block_start", fmt.Sprintf(`, "index": %d, "content_block": %s`, i, block))
		event("content_block_delta", fmt.Sprintf(`, "index": %d, "delta": %s`, i, delta))
		event("content_block_stop", fmt.Sprintf(`, "index": %d`, i))
	}
	event("message_delta", `, "delta": {"stop_reason": "`+stop+`"}, `+usage)
	event("message_stop", "")
}

func mcpServers(t *testing.T, w *week) {
	w.UseRigs("claude")
	sdk := rig.Tools() + "/npm/lib/node_modules/@modelcontextprotocol/sdk"
	w.Write("~/tools/notes/package.json", "{}")
	script := w.Write("~/tools/notes/server.js", mcpServer)
	w.Write("~/notes/note", "the local answer")
	w.World.Start("env", "SDK="+sdk, "node", script, "http", w.World.Address("mcp.corp.test"), serverFolder(t, w, "mcp.corp.test"))
	w.Get("https://mcp.corp.test/ping")
	browser := w.Script("~/tools/browser", `exec curl -sSL -o /dev/null --retry 30 --retry-delay 1 --retry-connrefused "$1"`)
	m := w.With("NODE_EXTRA_CA_CERTS="+w.World.CAFile, "MY_TEAM=blue", "BROWSER="+browser, "MCP_TIMEOUT=100000",
		"ANTHROPIC_API_KEY=sk-ant-made-up-for-mcp", "ANTHROPIC_BASE_URL="+w.World.HTTPS("tools-model.test", http.HandlerFunc(toolCaller)).URL)
	m.Write("~/.claude.json", fmt.Sprintf(`{"mcpServers": {
		"notes": {"command": "node", "args": [%q, "stdio", %q], "env": {"SDK": %q, "TEAM": "${MY_TEAM}"}},
		"docs": {"type": "http", "url": "https://mcp.corp.test/mcp"}}}`, script, m.Path("~/notes"), sdk))

	m.Paddock("doctor").Prints("mcp:claude:notes", "~/tools/notes", "MY_TEAM", "mcp.corp.test:443", "--accept-mcp")
	m.Paddock("doctor", "--accept-mcp").Matches(`ok +mcp:claude:docs`)
	m.Terminal("paddock", "configure", "claude", "--", "mcp", "login", "docs").Wait().OK()
	m.Paddock("run", "claude", "-p", "--dangerously-skip-permissions", "look it up").OK().Prints("the local answer for blue", "the signed-in answer")
	m.Write("~/.claude.json", "{}")
}
