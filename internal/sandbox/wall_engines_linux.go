package sandbox

import (
	"paddock/internal/boundary/gvisor"
	"paddock/internal/boundary/vm"
)

func init() { walls = append(walls, gvisor.Kind, vm.Kind) }
