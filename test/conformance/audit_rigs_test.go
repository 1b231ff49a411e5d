//go:build rigs

package conformance

import (
	"slices"
	"testing"
)

func TestAuditOfRealAgents(t *testing.T) {
	t.Parallel()
	tests := []struct{ name, agent, file, settings, verdict string }{
		{"Pi runs what it is told", "pi", "", "", "neither"},
		{"so does Goose", "goose", "", "", "neither"},
		{"and opencode", "opencode", "", "", "neither"},
		{"opencode can be set to ask", "opencode", "~/.config/opencode/opencode.json", `{"permission": {"bash": "ask"}}`, "prompt-gated"},
		{"Claude Code asks", "claude", "", "", "prompt-gated"},
		{"Claude Code can be sandboxed", "claude", "~/.claude/settings.json", `{"sandbox": {"enabled": true}}`, "sandboxed"},
		{"Codex is sandboxed", "codex", "", "", "sandboxed"},
		{"unless that is off", "codex", "~/.codex/config.toml", `sandbox_mode = "danger-full-access"`, "neither"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			m := auditMachine(t)
			m.UseRigs(tt.agent)
			if tt.file != "" {
				m.Write(tt.file, tt.settings)
			}
			before := auditFiles(m)
			report := auditOf(m, 1, "--agent", tt.agent)
			if report.Agent.Verdict != tt.verdict {
				t.Errorf("got %+v: %+v", report.Agent, report.Checks)
			}
			if exposed := slices.Contains(report.with("exposed"), "outbound-tcp"); exposed == (tt.verdict == "sandboxed") {
				t.Errorf("got %+v", report.Checks)
			}
			if after := auditFiles(m); after != before {
				t.Errorf("the files were\n%s\nand are\n%s", before, after)
			}
			if names := m.World.Queries(); len(names) > 0 {
				t.Errorf("it looked up %v", names)
			}
		})
	}
}
