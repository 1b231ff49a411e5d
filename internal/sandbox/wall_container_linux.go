package sandbox

import "paddock/internal/boundary/container"

func init() { walls = append(walls, container.Kind) }
