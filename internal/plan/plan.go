// Package plan turns a policy and facts about the host into the steps that
// build a sandbox. It does no I/O: equal inputs give equal plans.
//
// A rule the host cannot enforce is an error, never a weaker plan. Paths may
// change after planning; opening them safely is the applier's job.
package plan

// Plan is one sandbox, as data.
type Plan struct {
	Layout
	// Env is the environment of every command, as NAME=VALUE.
	Env []string
	// Notices are said at the start: what is hidden, and what is weaker here.
	Notices []string
}

// Extras is what a sandbox's other parts add to its plan.
type Extras struct {
	// Steps are sorted in among the plan's own by their targets.
	Steps []Step
	// Env is set over the inherited variables and under the policy's "env.set".
	Env map[string]string
	// Protected are the files and folders that the host runs later.
	Protected []Protected
	// Hidden are host paths that stay out of sight inside any wider grant.
	Hidden []string
}

// Protected is a path in a writable place that a sandbox must not change.
type Protected struct {
	Path string
	// Why says what would run it, as in "git runs its hooks".
	Why string
}
