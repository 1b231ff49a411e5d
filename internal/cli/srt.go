package cli

import (
	"os"

	"paddock/internal/fault"
	"paddock/internal/srt"
)

func init() {
	roles["srt"] = func(args []string) error {
		return fault.Exit(srt.Run(args, os.Stdout, func(err error) { report(os.Stderr, err) }))
	}
}
