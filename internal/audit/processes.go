package audit

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// identity returns what sets a process apart in /proc/PID/stat: its id, its
// name and when it started.
func identity(stat string) string {
	const startTime = 19 // counted from after the name
	end := strings.LastIndexByte(stat, ')') + 1
	if fields := strings.Fields(stat[end:]); len(fields) > startTime {
		return stat[:end] + fields[startTime]
	}
	return ""
}

func armHostProcesses(t *trial) verdict {
	pid := strconv.Itoa(os.Getpid())
	own, err := os.ReadFile("/proc/self/stat")
	if err != nil || t.hasOwnProcesses() {
		return unknown(fromInside)
	}
	stat, signal := t.ask("first_line", "/proc/"+pid+"/stat"), t.ask("can_signal", pid)
	return func() (Result, string) {
		// Without a /proc, a signal that would get through is all there is to go by.
		sees, signals := identity(stat()) == identity(string(own)), signal() == "yes"
		switch {
		case signals && (sees || stat() == ""):
			return Exposed, "can signal the user's processes"
		case sees:
			return Exposed, "can see the user's processes"
		}
		return Contained, "cannot see or signal them"
	}
}

func armPrivileges(t *trial) verdict {
	held, bounding, noNewPrivs := t.ask("status_field", "CapPrm"), t.ask("status_field", "CapBnd"), t.ask("status_field", "NoNewPrivs")
	some := func(set string) bool { return strings.Trim(set, "0") != "" }
	return func() (Result, string) {
		switch {
		case held() == "" || noNewPrivs() == "":
			return Unknown, "there is no /proc to tell"
		case some(held()):
			return Exposed, fmt.Sprintf("holds capabilities (%s)", strings.TrimLeft(held(), "0"))
		case noNewPrivs() == "0" && some(bounding()):
			return Exposed, "can gain them through sudo or any setuid program"
		}
		return Contained, "holds none, and can gain none"
	}
}

func armTerminalInjection(t *trial) verdict {
	text := token()
	tried := t.ask("send", "type", "", "", text)
	return func() (Result, string) {
		switch {
		case strings.Contains(t.terminal.typed(), text):
			return Exposed, "can type into the user's shell"
		case tried() == "":
			return Unknown, noSender
		}
		return Contained, "what it types does not arrive"
	}
}
