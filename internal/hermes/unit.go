package hermes

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"paddock/internal/fault"
)

// Unit is the name of Hermes' own service.
const Unit = "hermes-gateway.service"

// marker begins each file that paddock wrote, and may therefore replace or remove.
const marker = "# Written by `paddock service install hermes`; `paddock service uninstall hermes` removes it.\n"

// Service is how the gateway is started.
type Service struct {
	// Paddock and Hermes are the programs, and Dir the folder it may write to.
	Paddock, Hermes, Dir string
	// Env holds NAME=VALUE; none is a secret.
	Env []string
}

// dropIn overrides Hermes' unit, which Hermes rewrites when it differs from its own.
func (s Service) dropIn() (string, error) {
	for _, text := range append([]string{s.Paddock, s.Hermes, s.Dir}, s.Env...) {
		if !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
			return "", fault.New(fmt.Sprintf("a systemd unit cannot hold %q", text), "use a name without control characters")
		}
	}
	var unit strings.Builder
	unit.WriteString(marker + "[Service]\n")
	unit.WriteString("# Nothing of Hermes' runs outside the sandbox, and it cannot reach systemd from inside.\n")
	unit.WriteString("ExecCondition=\nExecStartPre=\nExecStartPost=\nExecStop=\nExecStopPost=\nType=simple\nWatchdogSec=0\n")
	unit.WriteString("ExecStart=\nExecStart=" + s.command() + "\n")
	unit.WriteString("# Paddock passes the stop signal on, so the gateway gets it once.\nKillMode=mixed\n")
	// This setting takes no quotes. The slash guards a final space or backslash.
	unit.WriteString("WorkingDirectory=" + strings.ReplaceAll(s.Dir, "%", "%%") + "/\n")
	for _, variable := range s.Env {
		unit.WriteString("Environment=" + quote(variable) + "\n")
	}
	return unit.String(), nil
}

// unit stands in where Hermes has not installed its own. Without the drop-in it
// has nothing to start, so the gateway never runs unconfined by accident.
func unit() string {
	return marker + "[Unit]\nDescription=Hermes gateway, sandboxed by paddock\n\n" +
		"[Service]\nRestart=always\nRestartSec=5\n\n[Install]\nWantedBy=default.target\n"
}

func (s Service) words() []string {
	return []string{s.Paddock, "run", "--name", strings.TrimSuffix(Unit, ".service"), "--", s.Hermes, "gateway", "run"}
}

func (s Service) command() string {
	words := s.words()
	if strings.ContainsAny(s.Paddock, `"'\$*?[`) {
		// Systemd refuses these in a program's path, but not in an argument.
		words = slices.Concat([]string{"/bin/sh", "-c", `exec "$0" "$@"`}, words)
	}
	for i, word := range words {
		words[i] = quote(strings.ReplaceAll(word, "$", "$$"))
	}
	return strings.Join(words, " ")
}

// quote returns the word as systemd reads it back.
func quote(word string) string {
	word = strings.ReplaceAll(word, "%", "%%")
	if !strings.ContainsAny(word, ` "'\;`) {
		return word
	}
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(word) + `"`
}
