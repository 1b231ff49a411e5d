//go:build rigs

// Package packaging checks what `make package` writes, and that paddock works
// once it is installed away from its source. Its tests have the build tag rigs.
package packaging

import (
	"testing"

	"paddock/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
