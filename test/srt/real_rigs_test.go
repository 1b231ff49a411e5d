//go:build rigs

package srt_test

import (
	"testing"

	"paddock/test/rig"
)

func TestRealSrt(t *testing.T) {
	runCases(t, func(m *rig.Machine) { m.UseRigs("srt", "node") })
}
