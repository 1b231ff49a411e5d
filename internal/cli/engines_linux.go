package cli

import (
	"paddock/internal/boundary/gvisor"
	"paddock/internal/boundary/vm"
)

func init() {
	roles[gvisor.GuestName] = func([]string) error { return gvisor.Guest() }
	roles[vm.KeeperName] = vm.Keep
	roles[vm.GuestName] = func([]string) error { return vm.Guest() }
}
