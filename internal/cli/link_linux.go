package cli

import "paddock/internal/link"

func init() {
	roles[link.GuestName] = func([]string) error { return link.Guest{}.ServeStdio() }
}
