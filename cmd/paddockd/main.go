// Paddockd serves sandboxes to other programs, through E2B's API.
package main

import (
	"os"

	"paddock/internal/server/command"
)

func main() {
	os.Exit(command.Main(os.Args))
}
