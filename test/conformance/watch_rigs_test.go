//go:build rigs

package conformance

import (
	"testing"

	"paddock/test/rig"
)

// This takes the whole 30 seconds.
func TestNoAnswerIsANo(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Policy(`{"network": {"unlisted": "ask"}}`)
	m.World.HTTP("docs.test", rig.Text("the manual"))
	view := watchOpen(m)
	client := m.StartInside("curl -sS docs.test")
	view.Expect("docs.test:80?")
	client.Wait().Fails().Says("nobody answered in 30s")
}
