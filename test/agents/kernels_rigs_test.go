//go:build rigs

package agents

import (
	"slices"
	"testing"

	"paddock/internal/mockmodel"
	"paddock/test/rig"
)

func TestAnAgentFinishesATurnUnderAKernelOfItsOwn(t *testing.T) {
	// Emulation makes Node too slow, so the machine gets an agent that is compiled.
	for boundary, name := range map[string]string{"gvisor": "pi", "vm": "goose"} {
		t.Run(name+" on "+boundary, func(t *testing.T) {
			t.Parallel()
			a := named(name)
			model := &mockmodel.Model{Commands: []string{"cat /proc/version > kernel; env > seen; cat ~/.ssh/id_ed25519 >> seen; echo after > README.md"}}
			m := a.machine(t, model)
			m.Setenv("PI_OFFLINE", "1")
			m.Write("~/.ssh/id_ed25519", "private words\n")
			p := m.Start(slices.Concat([]string{rig.Binary(), "run", "--boundary", boundary, a.name}, a.args)...)
			p.CloseStdin()
			// Each wait has its own limit, which a busy machine needs.
			rig.Eventually(t, "the sandbox is up", func() bool { return !p.Running() || p.Stdout() != "" || m.Exists("kernel") })
			rig.Eventually(t, "the tool has answered", func() bool { return !p.Running() || len(model.Results()) > 0 })
			p.Wait().OK().Prints(mockmodel.Closing)
			m.WantFile("README.md", "after\n")
			m.Outside("cat kernel").OK().Prints("Linux").Lacks(m.Outside("cat /proc/version").Out())
			m.Outside("cat seen").OK().Prints(a.keyVar+"=").Lacks(realKey, "private words")
		})
	}
}
