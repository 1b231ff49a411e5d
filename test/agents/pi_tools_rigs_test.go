//go:build rigs

package agents

import (
	"strings"
	"syscall"
	"testing"

	"paddock/internal/mockmodel"
	"paddock/test/rig"
)

// extendedPi returns a machine whose Pi has the extension.
func extendedPi(t *testing.T, model *mockmodel.Model) *rig.Machine {
	m := agents[0].machine(t, model)
	m.Setenv("PI_OFFLINE", "1")
	m.Write("~/.ssh/id_ed25519", "private words\n")
	m.Paddock("extend", "pi").OK()
	return m
}

// step is a call of a tool, and what its result must hold.
type step struct {
	tool, arguments string
	want            []string
}

func modelOf(steps []step) *mockmodel.Model {
	model := &mockmodel.Model{}
	for _, s := range steps {
		model.Calls = append(model.Calls, mockmodel.Call{Tool: s.tool, Arguments: s.arguments})
	}
	return model
}

func checkResults(t *testing.T, model *mockmodel.Model, steps []step) {
	t.Helper()
	results := model.Results()
	if len(results) != len(steps) {
		t.Fatalf("%d calls gave the results %q", len(steps), results)
	}
	for i, s := range steps {
		for _, want := range s.want {
			if !strings.Contains(results[i], want) {
				t.Errorf("%s %s gave %s, which lacks %q", s.tool, s.arguments, results[i], want)
			}
		}
		if strings.Contains(results[i], realKey) || strings.Contains(results[i], "private words") {
			t.Errorf("%s %s gave a secret away: %s", s.tool, s.arguments, results[i])
		}
	}
}

const allTools = "read,write,edit,bash,ls,find,grep"

func TestPiKeepsItsKeyAndItsToolsGoInside(t *testing.T) {
	steps := []step{
		{"write", `{"path": "src/it's new.txt", "content": "one needle\n"}`, nil},
		{"edit", `{"path": "README.md", "edits": [{"oldText": "before", "newText": "after"}]}`, nil},
		{"read", `{"path": "README.md"}`, []string{"after"}},
		{"ls", `{}`, []string{"README.md", "src/"}},
		{"find", `{"pattern": "*.txt"}`, []string{"src/it's new.txt"}},
		{"grep", `{"pattern": "NEE+dle", "ignoreCase": true}`, []string{"src/it's new.txt:1: one needle"}},
		{"read", `{"path": "~/.ssh/id_ed25519"}`, []string{"refused", "rule:"}},
		{"grep", `{"pattern": "private", "path": "~/.ssh"}`, []string{"refused"}},
		{"write", `{"path": ".git/hooks/pre-commit", "content": "planted"}`, []string{"refused", "rule:"}},
		{"bash", `{"command": "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline ~/.pi/agent/* | tr '\\0' ' '; sleep 600 &"}`, []string{"PADDOCK_SANDBOX="}},
	}
	// Emulation is slow, so that machine only writes, edits and searches for the key.
	for boundary, steps := range map[string][]step{"native": steps, "vm": {steps[0], steps[1], steps[len(steps)-1]}} {
		t.Run(boundary, func(t *testing.T) {
			t.Parallel()
			model := modelOf(steps)
			m := extendedPi(t, model)
			m.Setenv("PADDOCK_VM_ACCEL", "tcg")
			pi := m.Start("pi", "--paddock-boundary", boundary, "--tools", allTools, "-p", prompt)
			pi.CloseStdin()
			if boundary == "vm" {
				rig.Eventually(t, "the machine is up", func() bool { return strings.Contains(pi.Stderr(), "emulated") || !pi.Running() })
			}
			for done := range steps {
				rig.Eventually(t, "a tool has answered", func() bool { return len(model.Results()) > done || !pi.Running() })
			}
			pi.Wait().OK().Prints(mockmodel.Closing)
			checkResults(t, model, steps)
			m.WantFile("README.md", "after\n")
			m.WantFile("src/it's new.txt", "one needle\n")
			m.WantAbsent(".git/hooks/pre-commit")
			m.Paddock("ps", "--json").OK().Lacks("running")
		})
	}
}

func TestPiToolsFailOnceTheSandboxIsGone(t *testing.T) {
	t.Parallel()
	steps := []step{
		{"bash", `{"command": "echo ran > first"}`, nil},
		{"bash", `{"command": "echo ran > second"}`, []string{"is gone"}},
		{"write", `{"path": "third", "content": "ran"}`, []string{"is gone"}},
	}
	model := modelOf(steps)
	reached, stopped := make(chan struct{}, 1), make(chan struct{})
	model.Before = func(step int) {
		if step == 1 {
			reached <- struct{}{}
			<-stopped
		}
	}
	m := extendedPi(t, model)
	pi := m.Start("pi", "-p", prompt)
	pi.CloseStdin()
	func() {
		defer close(stopped)
		rig.Eventually(t, "the first command has run", func() bool { return len(reached) > 0 })
		m.Paddock("stop").OK()
	}()
	pi.Wait().OK()
	checkResults(t, model, steps)
	m.WantFile("first", "ran\n")
	m.WantAbsent("second")
	m.WantAbsent("third")
}

func TestPiSendsTheUsersCommandsInsideAndLeavesNoSandbox(t *testing.T) {
	t.Parallel()
	m := extendedPi(t, &mockmodel.Model{})
	pi := m.Start("pi", "--mode", "rpc")
	pi.Send(`{"type": "bash", "command": "echo in-${PADDOCK_SANDBOX:+sandbox}-${ANTHROPIC_API_KEY:-keyless}"}` + "\n")
	pi.Expect("in-sandbox-keyless")
	m.Paddock("ps", "--json").OK().Prints("running")
	pi.Signal(syscall.SIGKILL)
	rig.Eventually(t, "the sandbox has ended", func() bool { return !strings.Contains(m.Paddock("ps", "--json").Stdout, "running") })
}
