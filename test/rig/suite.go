package rig

import "syscall"

// scratch holds all of the suite's files. Only the process that runs the tests has it.
var scratch string

func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}
