package cli

import "paddock/internal/guest"

func init() {
	roles[guest.Name] = func([]string) error { return guest.Main() }
	roles[guest.MounterName] = func([]string) error { return guest.Mounter() }
}
