//go:build linux

package container

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
)

// HostPID implements boundary.Measurable.
func (in *instance) HostPID() (int, error) {
	said, err := in.engine.errand(nil, "inspect", "--format={{.State.Pid}}", in.name)
	// Warnings come before it.
	words := strings.Fields("0 " + string(said))
	pid, _ := strconv.Atoi(words[len(words)-1])
	// An engine in another pid namespace would name a stranger.
	if line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); err != nil || !bytes.Contains(line, []byte(GuestName)) {
		return 0, fmt.Errorf("%s names no guest on this machine: %s", in.engine.name, lastWords(said))
	}
	return pid, nil
}
