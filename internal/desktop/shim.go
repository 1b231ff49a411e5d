// Package desktop fits paddock into a user's machine: shims, shell start-up
// files and the check-up. It changes only what it can take back.
package desktop

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"paddock/internal/boundary/seatbelt"
	"paddock/internal/fault"
	"paddock/internal/profile"
	"paddock/internal/userenv"
)

// Unsandboxed is the name of the command that runs an agent on the host.
const Unsandboxed = "unsandboxed"

// shimHead starts every shim, and is how one is told from an agent.
const shimHead = "#!/bin/sh\n# A shim made by `paddock setup`.\n"

// shimText is a script, not a link to paddock: were paddock removed, a shell
// would pass over a dead link and run the agent unsandboxed without a word.
func shimText(binary, name string) []byte {
	verb := "shim " + fault.ShellWord(name)
	if name == Unsandboxed {
		verb = Unsandboxed
	}
	return fmt.Appendf(nil, "%sexec %s %s \"$@\"\n", shimHead, fault.ShellWord(binary), verb)
}

func isShim(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	head := make([]byte, len(shimHead))
	_, err = io.ReadFull(f, head)
	return err == nil && string(head) == shimHead
}

// onPath lists the programs of this name, in the order of PATH. Relative
// entries are left out: they lead into whatever project one happens to be in.
func onPath(env userenv.Env, name string) []string {
	var found []string
	for _, dir := range filepath.SplitList(env.Get("PATH")) {
		path := filepath.Join(dir, name)
		if info, err := os.Stat(path); err == nil && filepath.IsAbs(dir) && info.Mode().IsRegular() && unix.Access(path, unix.X_OK) == nil {
			found = append(found, path)
		}
	}
	return found
}

// findProgram returns the first program of this name that is not a shim.
func findProgram(env userenv.Env, name string) (string, bool) {
	for _, path := range onPath(env, name) {
		if !isShim(path) {
			return path, true
		}
	}
	return "", false
}

// RealProgram returns what a name leads to behind the shims, or else what
// another name of the same agent does. It is looked up at each start, so it
// follows an upgrade or a version manager.
func RealProgram(env userenv.Env, name string) (string, error) {
	if filepath.Base(name) != name && !isShim(name) {
		return name, nil
	}
	name = filepath.Base(name)
	names := []string{name}
	if agent := profile.ForCommand(name); agent != nil {
		names = append(append(names, agent.Commands...), agent.Aliases...)
	}
	for _, name := range names {
		if path, ok := findProgram(env, name); ok {
			return path, nil
		}
	}
	return "", &fault.Error{
		Cause:  name + " is not installed, or not on PATH",
		Remedy: "install it, or add its folder to PATH",
		Code:   fault.CodeNotFound,
	}
}

// Confined reports whether this process is in a sandbox. The variable alone is
// not believed: left set on the host, it would switch the shims off.
func Confined(env userenv.Env) bool {
	return env.Inside() && (underGuest() || seatbelt.Confined(env))
}

// StableBinary returns a path to this binary that outlasts an upgrade: the one
// on PATH, which may be a link, if that leads here.
func StableBinary(env userenv.Env) (string, error) {
	binary, err := os.Executable()
	if err != nil {
		return "", err
	}
	self, err := os.Stat(binary)
	for _, path := range onPath(env, "paddock") {
		if info, err := os.Stat(path); err == nil && os.SameFile(info, self) {
			return path, nil
		}
	}
	return binary, err
}

// installedAgents lists the agents that are on PATH under any of their names.
func installedAgents(env userenv.Env) []*profile.Profile {
	var installed []*profile.Profile
	for _, agent := range profile.All() {
		if _, err := RealProgram(env, agent.Commands[0]); err == nil {
			installed = append(installed, agent)
		}
	}
	return installed
}
