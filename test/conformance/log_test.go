package conformance

import (
	"encoding/json"
	"strings"
	"syscall"
	"testing"
	"time"

	"paddock/test/rig"
)

// logLines returns "kind decision target" for each event of a log.
func logLines(t *testing.T, result rig.Result) string {
	t.Helper()
	var lines strings.Builder
	for line := range strings.Lines(result.OK().Stdout) {
		var event map[string]string
		if err := json.Unmarshal([]byte(line), &event); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		_, hasRule := event["rule"]
		if _, err := time.Parse(time.RFC3339, event["time"]); err != nil || !hasRule || event["sandbox"] == "" {
			t.Errorf("a field is missing from %s", line)
		}
		lines.WriteString(event["kind"] + " " + event["decision"] + " " + event["target"] + "\n")
	}
	return lines.String()
}

func logWants(t *testing.T, lines string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(lines, want) {
			t.Errorf("no %q in the log:\n%s", want, lines)
		}
	}
}

func TestTheLogHoldsDecisionsAndNoContent(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.World.HTTPS("api.test", rig.Text("hello"))
	m.With("TOKEN=made-up-token-value").Inside(`
		curl -sS -H "Authorization: Bearer $TOKEN" -d private-body 'https://api.test/path?private-query'
		curl -s https://other.test; echo x > .envrc`, "--secret", "TOKEN=api.test").OK()
	log := m.Paddock("log", "--json").Lacks("made-up-token-value", "private-body", "private-query")
	logWants(t, logLines(t, log),
		"start allow", "network allow api.test:443", "secret allow TOKEN", "network deny other.test", "protected deny", "exit allow")
	m.Paddock("log").OK().Prints("other.test")
	m.Inside("ls ~/.local/state/paddock/log", "--allow-read", "~").Fails()
}

func TestTheLogIsChosenByNameOrProject(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Paddock("log").Exits(125).Says("no log")
	m.Paddock("run", "--name", "first", "true").OK()
	m.Paddock("run", "--name", "second", "true").OK()
	m.In(m.Elsewhere).Paddock("run", "--name", "elsewhere", "true").OK()
	m.Paddock("log", "--json").OK().Prints(`"second"`).Lacks(`"first"`, `"elsewhere"`)
	m.Paddock("log", "--json", "first").OK().Prints(`"first"`)
	m.Paddock("log", "frist").Exits(125).Says("frist", "first")
}

func TestTheLogCanBeFollowedAndOutlastsAKill(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	run := m.StartInside("echo ready; read go; curl -s http://other.test; read never")
	run.Expect("ready")
	follow := m.StartPaddock("log", "--follow")
	follow.Expect("start")
	run.Send("go\n")
	follow.Expect("other.test")
	run.Signal(syscall.SIGKILL)
	follow.Wait().OK()
	logWants(t, logLines(t, m.Paddock("log", "--json")), "start allow", "network deny other.test")
}
