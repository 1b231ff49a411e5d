package cli

import (
	"paddock/internal/bridge"
	"paddock/internal/fault"
)

func init() {
	for _, name := range append(bridge.Programs(), bridge.Signer) {
		roles[name] = func(args []string) error {
			if err := bridge.Main(name, args); err != nil {
				// It fails as the program that it stands in for would.
				return &fault.Error{Cause: err.Error(), Code: 1}
			}
			return nil
		}
	}
}
