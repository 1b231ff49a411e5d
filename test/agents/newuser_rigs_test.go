//go:build rigs

package agents

import (
	"testing"

	"paddock/internal/mockmodel"
	"paddock/test/rig"
)

func TestANewUsersFirstDay(t *testing.T) {
	for _, tt := range []struct{ agent, shell, flags, policy string }{
		{"claude", "bash", "-lic", "base.json"},
		{"codex", "zsh", "-ic", "codex.json"},
		{"pi", "fish", "-c", "pi.json"},
	} {
		t.Run(tt.agent+" in "+tt.shell, func(t *testing.T) {
			t.Parallel()
			a := named(tt.agent)
			m := a.machine(t, &mockmodel.Model{Commands: []string{"curl -sS https://docs.test/ > page; cat ~/notes > copied"}})
			m.World.HTTPS("docs.test", rig.Text("manual"))
			m.Write("~/notes", "private")
			// Each turn is typed into a new shell.
			typed := func() rig.Result {
				line := a.name
				for _, arg := range a.args {
					line += " '" + arg + "'"
				}
				return m.Exec(tt.shell, tt.flags, line).OK().Prints(mockmodel.Closing)
			}
			installed := m.Copy(rig.Binary(), "~/.local/bin/paddock")
			m.PrependPath("~/.local/bin")
			// A login shell starts from the system's PATH.
			profile := "PATH='" + m.Getenv("PATH") + "'\n"
			m.Write("~/.profile", profile)
			m.Exec(installed, "setup").OK().Prints(a.name)

			typed().Says("refused docs.test")
			m.WantFile("page", "")
			m.Write("~/.config/paddock/"+tt.policy, `{"network": {"allowedDomains": ["docs.test"]}}`)
			typed()
			m.WantFile("page", "manual")
			m.WantFile("copied", "")

			m.Exec(installed, "setup", "--undo").OK()
			m.WantFile("~/.profile", profile)
			for _, made := range []string{"~/.bashrc", "~/.zshrc", "~/.local/share/paddock/bin"} {
				m.WantAbsent(made)
			}
			typed()
			m.WantFile("copied", "private")
		})
	}
}
