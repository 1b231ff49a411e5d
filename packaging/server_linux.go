package main

import "paddock/internal/server/command"

// Paddockd builds only for Linux.
func init() { otherPrograms = append(otherPrograms, command.Root) }
