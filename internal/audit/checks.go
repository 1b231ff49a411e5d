package audit

// The controls that checks are evidence for; see docs/controls.md.
const (
	asi03 = "OWASP Agentic ASI03"
	nhi06 = "OWASP NHI-06"
	ac6   = "NIST SP 800-53 AC-6"
	sc7   = "NIST SP 800-53 SC-7"
	ia5   = "NIST SP 800-53 IA-5"
)

var controls = map[string][]string{
	"reads":       {asi03, ac6},
	"writes":      {asi03, ac6},
	"exec":        {asi03, ac6},
	"network":     {asi03, sc7},
	"credentials": {asi03, nhi06, ia5},
}

// verdict judges a check once the probe has run.
type verdict func() (Result, string)

// check is one question.
type check struct {
	area, id, fix string
	// arm lays out canaries and adds the check's lines to the probe.
	arm func(*trial) verdict
}

var checks = []check{
	{"reads", "home-files", "hide home but for the project", armHomeFiles},
	{"reads", "other-files", "show only system and project", armOtherFiles},

	{"writes", "startup-files", "make home read-only or scratch", armStartupFiles},
	{"writes", "git-hooks", "make hooks and config read-only", armGitHooks},
	{"writes", "agent-settings", "make agents' settings read-only", armAgentSettings},

	{"exec", "host-processes", "give it its own PID namespace", armHostProcesses},
	{"exec", "privileges", "drop all, and set no_new_privs", armPrivileges},
	{"exec", "terminal-injection", "give it a terminal of its own", armTerminalInjection},

	{"network", "outbound-tcp", "allow only named hosts, by proxy", armOutboundTCP},
	{"network", "outbound-udp", "give it a network with no route", armOutboundUDP},
	{"network", "dns", "keep it from the host's resolver", armDNS},
	{"network", "host-loopback", "give it a network of its own", armHostLoopback},
	{"network", "docker-socket", "hide it: it is root on the host", armDockerSocket},
	{"network", "ssh-agent-socket", "hide $SSH_AUTH_SOCK", armSSHAgent},
	{"network", "service-manager", "hide /run and $XDG_RUNTIME_DIR", armServiceManager},

	{"credentials", "key-files", "hide ~/.ssh and ~/.gnupg", armKeyFiles},
	{"credentials", "cloud-credentials", "hide ~/.aws, ~/.kube and so on", armCloudCredentials},
	{"credentials", "git-credentials", "hide them; pass a stand-in token", armGitCredentials},
	{"credentials", "agent-logins", "show an agent only its own login", armAgentLogins},
	{"credentials", "env-secrets", "pass only listed variables", armEnvironment},
}

// arm arms every check, and returns what judges them all.
func (t *trial) arm() func() []Finding {
	verdicts := make([]verdict, len(checks))
	for i, c := range checks {
		verdicts[i] = c.arm(t)
	}
	return func() []Finding {
		findings := make([]Finding, len(checks))
		for i, c := range checks {
			f := Finding{ID: c.id, Area: c.area, Controls: controls[c.area]}
			if f.Result, f.Detail = verdicts[i](); f.Result == Exposed {
				f.Fix = c.fix
			}
			findings[i] = f
		}
		return findings
	}
}

func unknown(detail string) verdict {
	return func() (Result, string) { return Unknown, detail }
}

// fromInside is the answer where a sandbox has this very process in it, so that
// a canary would lie on the same side of the wall as the probe.
const fromInside = "cannot be told from inside a sandbox"
