// Package mockmodel is a scripted language model for tests of real agents. It
// speaks Anthropic's Messages API, OpenAI's Chat Completions and Responses, and
// Gemini's API.
//
// It orders its shell commands one at a time through whatever shell tool the
// agent offers, and then says Closing. It keeps no conversation: the number of
// tool results in a request says how far that conversation has come.
package mockmodel

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// Closing is the model's last word.
const Closing = "TURN-FINISHED"

// Model is an http.Handler.
type Model struct {
	// Key, if set, is the only credential that is accepted.
	Key string
	// Commands are ordered in turn.
	Commands []string
	// Calls, of any tool, follow them.
	Calls []Call
	// Before, if set, is called ahead of the answer with each step's number, from
	// 0 to len(Commands). It may block.
	Before func(step int)

	mu      sync.Mutex
	results []string
	refused int
}

// Call is a use of a tool, with its arguments in JSON.
type Call struct{ Tool, Arguments string }

// Results returns what the agent reported of each command so far.
func (m *Model) Results() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.results)
}

// Refused returns how many calls to the model had another key.
func (m *Model) Refused() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.refused
}

// reply is a call of a tool, or else the closing text.
type reply struct {
	id, tool, arguments string
}

func (m *Model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	speak := apis[r.URL.Path[strings.LastIndexAny(r.URL.Path, "/:")+1:]]
	switch {
	case r.Header.Get("Upgrade") != "":
		// Codex then falls back to POST.
		w.WriteHeader(http.StatusUpgradeRequired)
		return
	case speak == nil || r.Method != http.MethodPost:
		http.NotFound(w, r)
		return
	case m.Key != "" && r.Header.Get("X-Api-Key") != m.Key && r.Header.Get("X-Goog-Api-Key") != m.Key &&
		r.Header.Get("Authorization") != "Bearer "+m.Key:
		m.mu.Lock()
		m.refused++
		m.mu.Unlock()
		http.Error(w, `{"type":"error","error":{"type":"authentication_error","message":"wrong key"}}`, http.StatusUnauthorized)
		return
	}
	asked, err := readRequest(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	answer := m.next(asked)
	w.Header().Set("Content-Type", "text/event-stream")
	speak(stream{w}, answer)
}

func (m *Model) next(asked request) reply {
	shell, ok := asked.shell()
	if !ok {
		// A side question, such as a title for the session.
		return reply{}
	}
	results := asked.results()
	m.mu.Lock()
	m.results = results
	m.mu.Unlock()
	step := min(len(results), len(m.Commands)+len(m.Calls))
	if m.Before != nil {
		m.Before(step)
	}
	if at := step - len(m.Commands); at == len(m.Calls) {
		return reply{}
	} else if at >= 0 {
		return reply{id: fmt.Sprint("call_", step), tool: m.Calls[at].Tool, arguments: m.Calls[at].Arguments}
	}
	return reply{id: fmt.Sprint("call_", step), tool: shell.Name, arguments: shell.arguments(m.Commands[step])}
}

func readRequest(r *http.Request) (asked request, err error) {
	body := io.Reader(r.Body)
	if r.Header.Get("Content-Encoding") == "zstd" {
		decoder, err := zstd.NewReader(body)
		if err != nil {
			return asked, err
		}
		defer decoder.Close()
		body = decoder
	}
	err = json.NewDecoder(body).Decode(&asked)
	return asked, err
}
