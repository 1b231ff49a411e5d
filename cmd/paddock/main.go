// Paddock runs AI coding agents, or any command, inside a boundary.
package main

import (
	"os"

	"paddock/internal/cli"
)

func main() {
	os.Exit(cli.Main(os.Args))
}
