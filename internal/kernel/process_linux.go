package kernel

import (
	"bytes"
	"os"
	"strconv"
	"strings"
)

// Processes lists all that this one can see.
func Processes() ([]Process, error) {
	entries, err := os.ReadDir("/proc")
	var all []Process
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		text, _ := os.ReadFile("/proc/" + entry.Name() + "/stat") // one that has gone has no fields
		// The name, which the process chooses, ends at the last parenthesis.
		if fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:])); len(fields) > 1 {
			parent, _ := strconv.Atoi(fields[1])
			all = append(all, Process{PID: pid, Parent: parent, Stopped: fields[0] == "T", Ended: fields[0] == "Z"})
		}
	}
	return all, err
}

// ReadsEnvironment reports whether this process can read another's variables.
func ReadsEnvironment(pid int) bool {
	_, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ")
	return err == nil
}
