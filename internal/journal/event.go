// Package journal keeps the log of what each sandbox did and was refused. It is
// written outside the sandbox, and is never given a secret, a query or a body.
package journal

import "time"

// Kind is what an Event is about.
type Kind string

// The kinds of event.
const (
	KindStart     Kind = "start"
	KindExit      Kind = "exit"
	KindExec      Kind = "exec"
	KindNetwork   Kind = "network"
	KindRequest   Kind = "request"
	KindGrant     Kind = "grant"
	KindSecret    Kind = "secret"
	KindProtected Kind = "protected"
	KindDesktop   Kind = "desktop"
	KindLimit     Kind = "limit"
	KindDropped   Kind = "dropped"
)

// Decision is how an Event came out.
type Decision string

// The two decisions.
const (
	Allow Decision = "allow"
	Deny  Decision = "deny"
)

// Event is one line of the log. The writer fills in Time and Sandbox.
type Event struct {
	Time     time.Time `json:"time"`
	Sandbox  string    `json:"sandbox"`
	Kind     Kind      `json:"kind"`
	Decision Decision  `json:"decision"`
	// Target is a host or host:port, a path, a program or a secret's name.
	Target string `json:"target"`
	Rule   string `json:"rule"`
	Detail string `json:"detail,omitempty"`
}
