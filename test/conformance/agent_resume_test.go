package conformance

import (
	"testing"

	"paddock/test/rig"
)

func TestAConversationThatStaysInsideNamesItsExport(t *testing.T) {
	t.Parallel()
	needsNative(t)
	m := rig.New(t)
	m.Script("bin/opencode", `test "$1" = --version || { printf '\033[?1049hready'; read line; echo again; read line; printf '\033[?1049l'; }`)
	const note = "paddock run opencode export ID"
	chat := m.Terminal(rig.PaddockArgs("run", "bin/opencode")...)
	chat.Expect("ready")
	chat.Send(rig.Enter)
	chat.Expect("again") // the first output has been dealt with
	chat.Send(rig.Enter)
	chat.Wait().OK().Prints(note)
	m.Terminal(rig.PaddockArgs("run", "bin/opencode", "--version")...).Wait().OK().Lacks(note)
}
