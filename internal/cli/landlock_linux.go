package cli

import "paddock/internal/boundary/landlock"

func init() { roles[landlock.GuestName] = landlock.Guest }
