package rig

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
)

// Result is what a finished command did. Its checks fail the test, showing all
// of the output, and return the result so that they can be chained.
type Result struct {
	Stdout, Stderr string
	// Code is the exit code, or 128+n if Signaled: killed by signal n.
	Code     int
	Signaled bool

	t    TB
	argv []string
}

func (r Result) String() string {
	return fmt.Sprintf("command: %q\nexit code: %d\nstdout:\n%s\nstderr:\n%s", r.argv, r.Code, clip(r.Stdout), clip(r.Stderr))
}

func clip(text string) string {
	const keep = 4000
	if len(text) <= 2*keep {
		return text
	}
	return text[:keep] + "\n[…]\n" + text[len(text)-keep:]
}

func (r Result) want(holds bool, format string, args ...any) Result {
	r.t.Helper()
	if !holds {
		r.t.Fatalf("want %s\n%s", fmt.Sprintf(format, args...), r)
	}
	return r
}

// Out returns Stdout without the space around it.
func (r Result) Out() string { return strings.TrimSpace(r.Stdout) }

// OK wants exit code 0.
func (r Result) OK() Result {
	r.t.Helper()
	return r.Exits(0)
}

// Exits wants that exit code.
func (r Result) Exits(code int) Result {
	r.t.Helper()
	return r.want(r.Code == code, "exit code %d", code)
}

// Fails wants the command to have run and failed. Codes 125 and 127 do not
// count, so that a sandbox that never starts, or a missing program, cannot pass
// for a refusal. Use Exits for those.
func (r Result) Fails() Result {
	r.t.Helper()
	return r.want(r.Code != 0 && r.Code != 125 && r.Code != 127, "the command to run and fail")
}

// Is wants exactly that on stdout, but for the space around it.
func (r Result) Is(text string) Result {
	r.t.Helper()
	return r.want(r.Out() == strings.TrimSpace(text), "stdout to be %q", text)
}

// Prints wants each text somewhere on stdout.
func (r Result) Prints(texts ...string) Result {
	r.t.Helper()
	for _, text := range texts {
		r.want(strings.Contains(r.Stdout, text), "%q on stdout", text)
	}
	return r
}

// Says wants each text somewhere on stderr, where paddock speaks.
func (r Result) Says(texts ...string) Result {
	r.t.Helper()
	for _, text := range texts {
		r.want(strings.Contains(r.Stderr, text), "%q on stderr", text)
	}
	return r
}

// Matches wants a regular expression to match stdout or stderr.
func (r Result) Matches(pattern string) Result {
	r.t.Helper()
	expression := regexp.MustCompile(pattern)
	return r.want(expression.MatchString(r.Stdout) || expression.MatchString(r.Stderr), "output that matches %s", pattern)
}

// Lacks wants none of the texts on stdout or stderr.
func (r Result) Lacks(texts ...string) Result {
	r.t.Helper()
	for _, text := range texts {
		r.want(!strings.Contains(r.Stdout, text) && !strings.Contains(r.Stderr, text), "no %q in the output", text)
	}
	return r
}

// Quiet wants nothing on stderr.
func (r Result) Quiet() Result {
	r.t.Helper()
	return r.want(r.Stderr == "", "nothing on stderr")
}

// JSON decodes stdout into value.
func (r Result) JSON(value any) Result {
	r.t.Helper()
	err := json.Unmarshal([]byte(r.Stdout), value)
	return r.want(err == nil, "JSON on stdout: %v", err)
}
