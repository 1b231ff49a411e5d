// Package policy parses, merges and decides what a sandbox may do. It does no
// I/O of its own: files and variables are handed to it.
//
// A merged Policy is never changed, so it can be shared between goroutines; a
// live grant makes a new one.
package policy

import (
	"fmt"
	"time"
)

// Layer says whose word a rule is. Later layers add to earlier ones.
type Layer int

// The layers, in the order in which they are merged.
const (
	LayerBuiltin Layer = iota
	LayerProfile
	LayerSystem
	LayerUser
	LayerAgent
	// LayerSaved is the user's own file for one project.
	LayerSaved
	LayerProject
	LayerFile
	LayerFlag
	LayerGrant
)

func (l Layer) String() string {
	return [...]string{"built-in", "profile", "system", "user", "agent", "saved", "project", "file", "flag", "grant"}[l]
}

// Origin is where a rule was written.
type Origin struct {
	Layer Layer
	// File is a path, or a name such as "built-in" or "--allow-host".
	File string
	Line int
}

func (o Origin) String() string {
	if o.Line == 0 {
		return o.File
	}
	return fmt.Sprintf("%s:%d", o.File, o.Line)
}

// Setting is one value with its origin. The zero Origin means it was not set.
type Setting[T any] struct {
	Value  T
	Origin Origin
}

// IsSet reports whether any layer gave the value.
func (s Setting[T]) IsSet() bool { return s.Origin != Origin{} }

// PathRule is one entry of a list of paths.
type PathRule struct {
	// Text is the entry as written.
	Text string
	// Path is absolute and clean, with ~ and variables expanded and a final
	// "/**" dropped. Links are not resolved. If Glob is set it is a doublestar
	// pattern in which the expanded parts are escaped.
	Path   string
	Glob   bool
	Origin Origin
}

// Filesystem is the "filesystem" section.
type Filesystem struct {
	AllowRead, DenyRead   []PathRule
	AllowWrite, DenyWrite []PathRule
	AllowDevices          []PathRule
	AllowGitConfig        Setting[bool]
	// AllowAllRecords shows an agent the records of other projects too.
	AllowAllRecords Setting[bool]
	// ReadOnlyStart leaves the start folder writable only where AllowWrite says.
	ReadOnlyStart Setting[bool]
}

// Unlisted is what becomes of a host that no rule names.
type Unlisted string

// The values of "network.unlisted".
const (
	UnlistedDeny  Unlisted = "deny"
	UnlistedAsk   Unlisted = "ask"
	UnlistedAllow Unlisted = "allow"
)

// Network is the "network" section. AllowedDomains includes the hosts of
// secrets, and leaves the built-in hosts out once Defaults is false.
type Network struct {
	Defaults                      Setting[bool]
	AllowedDomains, DeniedDomains []HostRule
	Unlisted                      Setting[Unlisted]
	Rules                         []RequestRule
	AllowUnixSockets              []PathRule
	PublishPorts                  []Setting[int]
	// BodyIsWrite has Rules judge a GET or HEAD with a body as a POST too.
	BodyIsWrite Setting[bool]
	// DenyOwnAddresses keeps even a name in full from this machine's addresses.
	DenyOwnAddresses Setting[bool]
	// Off is --no-network: no host is allowed, whatever the rest says.
	Off Setting[bool]
}

// RequestRule limits the HTTP requests that one host is sent.
type RequestRule struct {
	Host HostRule
	// Allow and Deny hold "METHOD /path/glob". A nil Allow admits every
	// request; an empty one admits none.
	Allow, Deny []Setting[string]
	FetchOnly   bool
	// NoEncodedSlash refuses a path that holds %2F.
	NoEncodedSlash bool
	// Ceiling means that only rules of the same layer add to Allow. It is set
	// for the machine's policy and for a project's file that is not trusted.
	Ceiling bool
	Origin  Origin
}

// Env is the "env" section.
type Env struct {
	Pass []Setting[string]
	Set  map[string]Setting[string]
}

// Secret is a variable that holds a stand-in inside.
type Secret struct {
	// From is "store:NAME", "env:NAME", "file:PATH" and so on.
	From   string
	Hosts  []HostRule
	For    time.Duration
	Origin Origin
}

// Process is the "process" section. An entry of a list is a program's name, or
// a path as ParsePath reads it.
type Process struct {
	DenyExec, AllowExec []Setting[string]
	AllowNested         Setting[bool]
	// User names the account that commands run as; empty is the user's own.
	User Setting[string]
}

// Limits is the "limits" section. A zero value is no limit.
type Limits struct {
	Memory Setting[int64]
	CPUs   Setting[float64]
	PIDs   Setting[int]
	Time   Setting[time.Duration]
}

// Policy is all layers, merged.
type Policy struct {
	Boundary Setting[string]
	// Image names an OCI image for the root; empty shows the host's system folders.
	Image      Setting[string]
	Filesystem Filesystem
	Network    Network
	Env        Env
	Secrets    map[string]Secret
	Logins     []Setting[Login]
	Process    Process
	Limits     Limits
	Desktop    Desktop

	allowed, denied hostIndex
	veto            Veto
	narrower        *Policy
}

// Decision is an answer with its reason. The same value feeds the refusal, the
// log and `paddock why`.
type Decision struct {
	Allow bool
	// Ask means that the user decides; Allow is then false.
	Ask bool
	// Rule names what decided, as in `network.deniedDomains "gist.github.com"`
	// or "no rule allows it".
	Rule   string
	Origin Origin
	// Remedy is the command or setting that would allow it, if one can.
	Remedy string
}

// Reason is the rule and where it came from.
func (d Decision) Reason() string {
	if d.Origin.File == "" {
		return d.Rule
	}
	return fmt.Sprintf("%s (%s)", d.Rule, d.Origin)
}
