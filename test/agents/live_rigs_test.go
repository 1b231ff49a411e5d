//go:build rigs

package agents

import (
	"slices"
	"strings"
	"testing"

	"paddock/internal/mockmodel"
	"paddock/test/rig"
)

const edit = "echo after > README.md"

func TestInnerSandboxesDoNotBreakTheRun(t *testing.T) {
	const on = `{"sandbox": {"enabled": true, "failIfUnavailable": true, "allowUnsandboxedCommands": false}}`
	codex := []string{"exec", prompt}
	for name, tt := range map[string]struct {
		agent string
		args  []string
		ready func(m *rig.Machine)
	}{
		"Codex's default": {"codex", codex, func(*rig.Machine) {}},
		"a trusted project's choice for Codex": {"codex", codex, func(m *rig.Machine) {
			m.Write("~/.codex/config.toml", m.Read("~/.codex/config.toml")+"[projects.'"+m.Project+"']\ntrust_level = 'trusted'\n")
			m.Write(".codex/config.toml", "sandbox_mode = 'workspace-write'\n")
		}},
		"what setup gives Claude":       {"claude", nil, func(m *rig.Machine) { m.Paddock("setup", "--claude-strict").OK() }},
		"a project's choice for Claude": {"claude", nil, func(m *rig.Machine) { m.Write(".claude/settings.local.json", on) }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, model := named(tt.agent), &mockmodel.Model{Commands: []string{edit}}
			m := a.machine(t, model)
			if tt.ready(m); tt.args != nil {
				a.args = tt.args
			}
			m.Paddock(a.sandboxed()...).OK().Prints(mockmodel.Closing)
			if m.Read("README.md") != "after\n" {
				t.Errorf("the command did not run: %q", model.Results())
			}
		})
	}
}

func TestAGrantLetsARefusedAgentGoOnAndThenLapses(t *testing.T) {
	t.Parallel()
	const fetch = "curl -sS https://docs.test/"
	reached, proceed := make(chan int), make(chan struct{})
	model := &mockmodel.Model{Commands: []string{fetch, fetch, fetch}, Before: func(step int) {
		if step == 1 || step == 2 {
			select {
			case reached <- step:
				<-proceed
			case <-t.Context().Done():
			}
		}
	}}
	a := named("pi")
	m := a.machine(t, model)
	t.Cleanup(func() { close(proceed) })
	docs := m.World.HTTPS("docs.test", rig.Text("the-manual"))
	agent := m.StartPaddock(a.sandboxed()...)
	agent.CloseStdin()
	await := func(step int) {
		rig.Eventually(t, "the agent's next request", func() bool {
			select {
			case got := <-reached:
				return got == step
			default:
				return false
			}
		})
	}

	await(1)
	agent.Expect("paddock allow docs.test")
	m.Paddock("allow", "docs.test", "--for", "1m").OK()
	proceed <- struct{}{}
	await(2)
	rig.Eventually(t, "the grant to lapse", func() bool { return strings.Contains(m.Paddock("log", "--json").Stdout, "expired") })
	proceed <- struct{}{}
	agent.Wait().OK().Prints(mockmodel.Closing)

	var got []bool
	for _, result := range model.Results() {
		got = append(got, strings.Contains(result, "the-manual"))
	}
	if !slices.Equal(got, []bool{false, true, false}) || len(docs.Requests()) != 1 {
		t.Errorf("the agent saw %q, and the host %d requests", model.Results(), len(docs.Requests()))
	}
}
