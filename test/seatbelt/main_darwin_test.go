package seatbelt

import (
	"testing"

	"paddock/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// useSeatbelt has nothing to do where sandbox-exec is real.
func useSeatbelt(*testing.T, *rig.Machine) {}
