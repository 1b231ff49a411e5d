package sandbox

import "paddock/internal/boundary/landlock"

func init() { walls = append(walls, landlock.Kind) }
