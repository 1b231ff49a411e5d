//go:build linux

package native

import "paddock/internal/boundary"

// Kind returns the native boundary's entry.
func Kind() boundary.Kind {
	return boundary.Kind{
		Name:  "native",
		Lacks: []boundary.Lack{{Ability: boundary.Image, Effect: "it shows the host's system folders, and no image"}},
		New: func(r boundary.Request) (boundary.Boundary, error) {
			b := Boundary{MaxLandlockABI: r.MaxLandlockABI}
			if r.Policy != nil {
				b.User = r.Policy.Process.User.Value
			}
			return b, nil
		},
	}
}
