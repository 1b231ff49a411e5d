package sandbox

import "paddock/internal/boundary/seatbelt"

// It is listed here too, so that a policy that names it gets its own refusal.
func init() { walls = append(walls, seatbelt.Kind) }
