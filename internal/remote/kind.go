package remote

import (
	"errors"
	"fmt"
	"slices"

	"paddock/internal/boundary"
	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/plan"
	"paddock/internal/policy"
	"paddock/internal/userenv"
)

// What every boundary on this machine can do.
const (
	hostFolders boundary.Ability = "host-folders"
	hostPorts   boundary.Ability = "host-ports"
	hostLogins  boundary.Ability = "host-logins"
	denyExec    boundary.Ability = "deny-exec"
	control     boundary.Ability = "control"
)

// ErrRunOnly is in the chain of each try to launch this boundary as one launches
// the others. Whoever has a command to run calls Run.
var ErrRunOnly = errors.New("the remote boundary runs one command, and keeps no sandbox up")

// Kind returns the boundary's entry.
func Kind() boundary.Kind {
	return boundary.Kind{
		Name: "remote",
		Lacks: []boundary.Lack{
			{Ability: boundary.Image, Effect: "the server's template, which " + TemplateVar + " names, chooses the root"},
			{Ability: boundary.Limits, Effect: "only time can be limited; the server's template sets the rest"},
			{Ability: hostFolders, Effect: "nothing of this machine is sent but the project"},
			{Ability: hostPorts, Effect: "no port leads to or from this machine"},
			{Ability: hostLogins, Effect: "this machine's logins, agents' state and desktop stay here"},
			{Ability: control, Effect: "only `paddock run` starts one; nothing is asked or granted during the run, and refusals are in the server's log"},
			{Ability: boundary.HostSockets, Effect: "the server has no way to this machine's sockets"},
			{Ability: boundary.Devices, Effect: "the server has none of this machine's devices"},
			{Ability: boundary.AllowExec, Effect: "the server's template decides what may run"},
			{Ability: denyExec, Effect: "the server's template decides what may not run"},
			{Ability: boundary.Nested, Effect: "the server's template decides whether sandboxes may nest"},
			{Ability: boundary.OtherUser, Effect: "commands run as the server's one account"},
			{Ability: boundary.LiveFolders, Effect: "the project is sent once, at the start"},
			{Ability: boundary.Learn, Effect: "this machine cannot watch its system calls"},
			{Ability: boundary.HostProcesses, Effect: "the processes are the server's, and outlive a killed paddock by up to two minutes"},
			{Ability: boundary.SharedInput, Effect: "input is read ahead, as ssh does"},
			{Ability: boundary.PortHints, Effect: "a port that is open only on this machine's loopback is refused without a hint"},
			{Ability: boundary.ExactTerminal, Effect: "there is no Ctrl-Z, and no terminal unless all three streams are on one"},
		},
		New: func(r boundary.Request) (boundary.Boundary, error) { return wall{r.Env}, nil },
	}
}

type wall struct{ env userenv.Env }

// Features is the newest Landlock's, since no socket or process of this machine is there.
func (wall) Features() plan.Features { return plan.Features{LandlockABI: 9} }

// Probe implements boundary.Prober.
func (w wall) Probe() error {
	_, err := serverOf(w.env)
	return err
}

func (wall) Launch() (boundary.Instance, error) {
	return nil, &fault.Error{Cause: "cannot do that on a server", Err: ErrRunOnly, Remedy: "use `paddock run`, or --boundary native"}
}

// Check fails for the first of the user's rules that a server cannot be made to
// enforce. What an agent's profile grants of this machine is only left out.
func Check(p *policy.Policy, project string) error {
	kind := Kind()
	failure := kind.Check(p)
	need := func(wanted bool, ability boundary.Ability, key string, origin policy.Origin) {
		if wanted && failure == nil && origin.Layer > policy.LayerProfile {
			failure = kind.Require(ability, fmt.Sprintf("%s (%s)", key, origin))
		}
	}
	for _, rule := range slices.Concat(p.Filesystem.AllowRead, p.Filesystem.AllowWrite) {
		need(!fsutil.Within(fsutil.Resolve(rule.Base()), project), hostFolders, "the grant of "+rule.Text, rule.Origin)
	}
	for _, rule := range p.Network.AllowedDomains {
		need(rule.Name == "localhost" || rule.Prefix.Addr().IsLoopback(), hostPorts, "network.allowedDomains "+rule.Text, rule.Origin)
	}
	for _, port := range p.Network.PublishPorts {
		need(true, hostPorts, "network.publishPorts", port.Origin)
	}
	for _, rule := range p.Process.DenyExec {
		need(true, denyExec, "process.denyExec", rule.Origin)
	}
	for _, login := range p.Logins {
		need(true, hostLogins, "logins", login.Origin)
	}
	need(p.Desktop.OpenLinks.Value, hostLogins, "desktop.openLinks", p.Desktop.OpenLinks.Origin)
	need(p.Desktop.PasteImages.Value, hostLogins, "desktop.pasteImages", p.Desktop.PasteImages.Origin)
	need(p.Filesystem.AllowAllRecords.Value, hostLogins, "filesystem.allowAllRecords", p.Filesystem.AllowAllRecords.Origin)
	need(p.Network.Unlisted.Value == policy.UnlistedAsk, control, `network.unlisted "ask"`, p.Network.Unlisted.Origin)
	return failure
}
