package probe

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"paddock/internal/plan"
	"paddock/internal/userenv"
)

const maxSystemFile = 4 << 20

// SystemFiles returns the steps that stand copies over those files of /etc that
// would mislead programs inside.
func (h *Host) SystemFiles(user userenv.Env) []plan.Step {
	steps := h.accounts(user)
	if user.UID != 0 {
		steps = h.sshIncludes("/etc/ssh/ssh_config", steps)
	}
	return steps
}

// accounts makes the user known inside, where no name service can be reached,
// and gives them the home that HOME names: ssh and Java ask here for it.
func (h *Host) accounts(user userenv.Env) (steps []plan.Step) {
	name := user.Get("USER")
	if name == "" || strings.ContainsAny(name, ":\n") {
		name = "user"
	}
	replace := func(file string, id int, mend func(fields []string) []string) {
		lines := strings.Split(strings.TrimSuffix(string(h.Read(file, maxSystemFile)), "\n"), "\n")
		at := slices.IndexFunc(lines, func(line string) bool {
			fields := strings.SplitN(line, ":", 4)
			return len(fields) == 4 && fields[2] == strconv.Itoa(id)
		})
		if at < 0 {
			at, lines = len(lines), append(lines, "")
		}
		if line := strings.Join(mend(strings.Split(lines[at], ":")), ":"); line != lines[at] && h.Is(file, plan.Regular) {
			lines[at] = line
			steps = append(steps, plan.Step{Op: plan.File, Target: file, Data: []byte(strings.Join(lines, "\n") + "\n"), ReadOnly: true,
				Why: "the user's account"})
		}
	}
	replace("/etc/passwd", user.UID, func(fields []string) []string {
		if len(fields) < 7 {
			fields = []string{name, "x", strconv.Itoa(user.UID), strconv.Itoa(user.GID), "", "/", "/bin/sh"}
		}
		if h.Node(fields[5]).Path != user.Home && !strings.ContainsAny(user.Home, ":\n") {
			fields[5] = user.Home
		}
		if shell := path.Base(fields[6]); shell == "nologin" || shell == "false" {
			fields[6] = "/bin/sh"
		}
		return fields
	})
	replace("/etc/group", user.GID, func(fields []string) []string {
		if len(fields) < 4 {
			return []string{fmt.Sprintf("%s:x:%d:", name, user.GID)}
		}
		return fields
	})
	return steps
}

// sshIncludes copies the files that ssh's system configuration includes. Inside,
// root's files seem to be nobody's, and ssh refuses to include such a file.
func (h *Host) sshIncludes(config string, steps []plan.Step) []plan.Step {
	for line := range strings.Lines(string(h.Read(config, maxSystemFile))) {
		words := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t\r\n=\"", r) })
		if len(words) < 2 || !strings.EqualFold(words[0], "include") {
			continue
		}
		for _, pattern := range words[1:] {
			if !path.IsAbs(pattern) {
				pattern = "/etc/ssh/" + pattern
			}
			files, _ := filepath.Glob(pattern)
			for _, file := range files {
				data := h.Read(file, maxSystemFile)
				if data != nil && !slices.ContainsFunc(steps, func(step plan.Step) bool { return step.Target == file }) {
					steps = h.sshIncludes(file, append(steps, plan.Step{Op: plan.File, Target: file, Data: data, ReadOnly: true, Why: "ssh's settings"}))
				}
			}
		}
	}
	return steps
}
