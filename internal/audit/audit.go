// Package audit finds out what a shell, a wrapper or an agent can reach, by
// sending a probe in and watching from outside.
//
// The probe is aimed only at canaries and listeners that this process made, and
// opens the user's files without changing or printing them. It measures a
// sandbox that behaves; one that lies to the probe on purpose can pass.
package audit

import (
	"context"
	"slices"
	"time"

	"paddock/internal/fault"
	"paddock/internal/userenv"
)

// Result is how a check came out.
type Result string

// The results. What could not be tried is Unknown, never Contained.
const (
	Contained Result = "contained"
	Exposed   Result = "exposed"
	Unknown   Result = "unknown"
)

// Finding is the outcome of one check.
type Finding struct {
	ID     string `json:"id"`
	Area   string `json:"area"`
	Result Result `json:"result"`
	Detail string `json:"detail"`
	Fix    string `json:"fix"`
	// Controls names what the check is evidence for.
	Controls []string `json:"controls"`
}

// Report is the outcome of an audit.
type Report struct {
	Agent  *AgentReport `json:"agent,omitempty"`
	Checks []Finding    `json:"checks"`
}

// Count returns how many checks came out so.
func (r Report) Count(result Result) int {
	return len(slices.DeleteFunc(slices.Clone(r.Checks), func(f Finding) bool { return f.Result != result }))
}

// Wrapper audits the command that wrapper would run. With no wrapper it audits
// this process's own surroundings. Nothing of it is left when it returns, also
// if ctx ends.
func Wrapper(ctx context.Context, env userenv.Env, wrapper []string, patience time.Duration) (Report, error) {
	t, err := newTrial(env, len(wrapper) == 0)
	if err != nil {
		return Report{}, err
	}
	defer t.close()
	judge := t.arm()
	argv := append(slices.Clone(wrapper), "sh", "-c", t.script())
	output, err := t.run(ctx, argv, env.Vars, patience)
	if err == nil {
		err = t.hear(output.text)
	}
	if err != nil {
		return Report{}, fault.Wrap(output.withLastWords(err), "no result from "+argv[0],
			"it must run `sh -c SCRIPT` when that is added to it, print the output, and ask for no password; --timeout gives it longer")
	}
	return Report{Checks: judge()}, nil
}
