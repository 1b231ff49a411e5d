package srt

import (
	"strings"
	"testing"
)

func TestArguments(t *testing.T) {
	tests := []struct{ name, args, script, settings string }{
		{"words are quoted", "echo|a b|~/x|$A|it's|", `echo 'a b' \~/x '$A' 'it'\''s' ''`, ""},
		{"an assignment stays one", "A=1|env", "A=1 env", ""},
		{"-c takes the place of the words", "grep|-c|a|f", "a", ""},
		{"-- ends the options", "--|grep|-c|a", "grep -c a", ""},
		{"unknown options stay, and so does -- after one", "ls|-la|--|-s", "ls -la -- -s", ""},
		{"a value may be attached", "-dsf.json|true", "true", "f.json"},
		{"an option counts after the command", "true|--settings=f.json", "true", "f.json"},
		{"the control descriptor is /dev/null", "--control-fd|7|true", "exec 7</dev/null; true", ""},
	}
	for _, tt := range tests {
		a, err := parseArguments(strings.Split(tt.args, "|"))
		if script, _ := a.script(); err != nil || script != tt.script || a.settings != tt.settings {
			t.Errorf("%s: script %q, settings %q, %v", tt.name, script, a.settings, err)
		}
	}
	for _, args := range []string{"-s", "--control-fd|2|true", "--control-fd|x|true", "proxy"} {
		if _, err := parseArguments(strings.Split(args, "|")); err == nil {
			t.Errorf("%s gives no error", args)
		}
	}
}
