package desktop

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"paddock/internal/fault"
	"paddock/internal/userenv"
)

// Status is how a Check came out.
type Status string

// The statuses.
const (
	OK Status = "ok"
	// Warn means that sandboxes start, but something is weaker or missing.
	Warn Status = "warn"
	// Fail means that no sandbox starts, or that an agent runs outside one.
	Fail Status = "fail"
)

// Check is one line of `paddock doctor`.
type Check struct {
	ID     string `json:"id"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// Doctor says what this machine can enforce, by trying.
func Doctor(env userenv.Env) []Check {
	chosen := boundaryChecks(env)
	return slices.Concat(unlessDoneWithout(machineChecks(env), chosen), []Check{limitsCheck()}, policyChecks(env), chosen, accountChecks(env), shimChecks(env), mcpChecks(env))
}

func failed(id string, status Status, err error) Check {
	return Check{id, status, err.Error(), fault.Remedy(err)}
}

func shimChecks(env userenv.Env) []Check {
	shims := shimNames(env)
	var checks []Check
	for _, agent := range installedAgents(env) {
		name := agent.Commands[0]
		check := Check{"shim:" + name, Warn, "typing `" + name + "` runs it unsandboxed", "paddock setup"}
		if slices.Contains(shims, name) {
			check = shimCheck(env, name)
		}
		checks = append(checks, check)
	}
	return checks
}

func shimCheck(env userenv.Env, name string) Check {
	id, shim := "shim:"+name, filepath.Join(env.ShimDir(), name)
	found := onPath(env, name)
	switch {
	case !slices.ContainsFunc(found, isShim):
		return Check{id, Warn, "the shim is not on PATH, so `" + name + "` runs unsandboxed", "open a new shell; if this stays, run `paddock setup`"}
	case !isShim(found[0]):
		return Check{
			id, Fail, fmt.Sprintf("the shim is shadowed by %s, which comes first on PATH", env.Tilde(found[0])),
			"run `paddock setup` and open a new shell; if this stays, put " + env.Tilde(env.ShimDir()) + " first after whatever changes PATH",
		}
	}
	if file, ok := findAlias(env, name); ok {
		return Check{id, Fail, "the shim is shadowed by an alias in " + env.Tilde(file), "remove the alias, and put the program's folder on PATH"}
	}
	binary, err := StableBinary(env)
	if text, _ := os.ReadFile(shim); err == nil && string(text) != string(shimText(binary, name)) {
		return Check{id, Warn, "the shim starts another paddock than this one", "paddock setup"}
	}
	return Check{id, OK, "typing `" + name + "` runs it sandboxed", ""}
}

// findAlias looks for an alias that makes a name lead past PATH.
func findAlias(env userenv.Env, name string) (string, bool) {
	files := []string{filepath.Join(env.Home, ".bash_aliases")}
	for _, sh := range shells {
		files = append(files, sh.files(env)...)
	}
	for _, file := range files {
		text, _ := readIfAny(file) // setup names a file that cannot be read
		for line := range strings.Lines(string(text)) {
			words := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t\r\n=\"'", r) })
			if len(words) > 2 && words[0] == "alias" && words[1] == name && strings.HasSuffix(words[2], "/"+name) && !strings.Contains(words[2], "paddock/bin/") {
				return file, true
			}
		}
	}
	return "", false
}
