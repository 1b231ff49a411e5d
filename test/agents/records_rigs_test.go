//go:build rigs

package agents

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/klauspost/compress/zstd"

	"paddock/internal/mockmodel"
)

// listener is a model that keeps all that it was sent.
type listener struct {
	mockmodel.Model
	mu    sync.Mutex
	heard bytes.Buffer
}

func (l *listener) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	if r.Header.Get("Content-Encoding") == "zstd" {
		body, _ = zstd.DecodeTo(nil, body)
	}
	l.mu.Lock()
	l.heard.Write(body)
	l.mu.Unlock()
	l.Model.ServeHTTP(w, r)
}

// wants checks what the model has heard since the last call.
func (l *listener) wants(t *testing.T, when string, texts ...string) string {
	t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	heard := l.heard.String()
	l.heard.Reset()
	for _, text := range texts {
		if !strings.Contains(heard, text) {
			t.Errorf("%s, the model did not hear %q", when, text)
		}
	}
	return heard
}

func TestInstructionsArriveAndConversationsResume(t *testing.T) {
	for name, how := range map[string]struct {
		instructions string
		// resume goes in among the arguments, at this place.
		resume []string
		at     int
		// insideOnly marks an agent that keeps all projects in one database.
		insideOnly bool
	}{
		"claude":   {"~/.claude/CLAUDE.md", []string{"--continue"}, 0, false},
		"pi":       {"~/.pi/agent/AGENTS.md", []string{"--continue"}, 0, false},
		"gemini":   {"~/.gemini/GEMINI.md", []string{"--resume", "latest"}, 0, false},
		"copilot":  {"~/.copilot/copilot-instructions.md", []string{"--continue"}, 0, false},
		"codex":    {"~/.codex/AGENTS.md", []string{"resume", "--last"}, 3, false},
		"opencode": {"~/.config/opencode/AGENTS.md", []string{"--continue"}, 1, true},
		"goose":    {"~/.config/goose/.goosehints", []string{"--resume"}, 1, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, model := named(name), &listener{}
			m := a.machine(t, &model.Model)
			a.point(m, m.World.HTTPS("listener.test", model).URL)
			m.Write(how.instructions, "Answer in limericks.\n")
			turn := func(words string, resume bool) []string {
				args := slices.Clone(a.args)
				args[slices.Index(args, prompt)] = words
				if resume {
					args = slices.Insert(args, how.at, how.resume...)
				}
				return append([]string{name}, args...)
			}
			inside := func(args []string) { m.Paddock(append([]string{"run"}, args...)...).OK().Prints(mockmodel.Closing) }

			inside(turn("first-words", false))
			model.wants(t, "inside", "first-words", "Answer in limericks.", "paddock why")
			if !how.insideOnly {
				m.Exec(turn("second-words", true)...).OK()
				model.wants(t, "resumed outside", "first-words", "second-words")
			}
			inside(turn("third-words", true))
			if heard := model.wants(t, "resumed inside", "first-words", "third-words"); !how.insideOnly && !strings.Contains(heard, "second-words") {
				t.Error("the turn that was taken outside is missing inside")
			}
			m.WantFile(how.instructions, "Answer in limericks.\n")
			m.Outside("git status --porcelain").Is("")

			const search = "grep -rlsa first-words ~"
			m.Inside(search+" || true", "--profile", name).OK().Prints(m.Home)
			m.In(m.Mkdir("~/other")).Inside(search+" || true", "--profile", name).OK().Is("")
		})
	}
}

func TestAConversationInADatabaseCrossesByExport(t *testing.T) {
	for name, how := range map[string]struct{ latest, resume, export, take string }{
		"opencode": {
			`opencode session list --format json | grep -om1 'ses_[A-Za-z0-9]*'`, "opencode run --auto --session ID", "opencode export ID", "opencode import chat.json",
		},
		"goose": {
			`goose session list --format json | grep -o '"id": *"[0-9_]*"' | grep -o '[0-9_]*' | sort | tail -1`, "goose run --resume --session-id ID -t",
			"goose session export --session-id ID --format json", "goose session import chat.json",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, model := named(name), &listener{}
			m := a.machine(t, &model.Model)
			a.point(m, m.World.HTTPS("listener.test", model).URL)
			const inside, outside = "paddock run ", ""
			var id *strings.Replacer
			latest := func(side string) *strings.Replacer {
				if id != nil && name == "opencode" {
					return id // its imports keep their ids
				}
				return strings.NewReplacer("ID", m.Outside(side+how.latest).OK().Out())
			}

			m.Exec(append([]string{name}, a.args...)...).OK()
			id = latest(outside)
			m.Outside(inside + id.Replace(how.resume) + " lost").Fails().Says(how.export + " > chat.json && " + inside + how.take)
			m.Outside(id.Replace(how.export) + " > chat.json && " + inside + how.take).OK()
			model.wants(t, "outside", prompt)
			id = latest(inside)
			m.Outside(inside + id.Replace(how.resume) + " second-words").OK()
			model.wants(t, "resumed inside", prompt, "second-words")

			m.Outside(inside + id.Replace(how.export) + " > chat.json && " + how.take).OK()
			m.Outside(latest(outside).Replace(how.resume) + " third-words").OK()
			model.wants(t, "resumed outside", prompt, "second-words", "third-words")
		})
	}
}
