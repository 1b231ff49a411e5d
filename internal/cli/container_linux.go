package cli

import "paddock/internal/boundary/container"

func init() {
	roles[container.GuestName] = func([]string) error { return container.Guest() }
	roles[container.KeeperName] = container.Keeper
}
