package cli

import "paddock/internal/boundary/seatbelt"

func init() { roles[seatbelt.GuestName] = seatbelt.Guest }
