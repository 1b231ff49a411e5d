package seatbelt

import (
	"fmt"
	"testing"

	"paddock/test/rig"
)

func TestAStartRefusesUnlessTheProfileHolds(t *testing.T) {
	for name, said := range map[string][]string{
		nothing:   {"does not hold", "read a canary", "reach a listener outside", "signal a process outside", "variables"},
		noFiles:   {"does not hold", "read a canary", "write a read-only file"},
		noRegex:   {"does not hold", "read a canary"},
		noNetwork: {"does not hold", "reach a listener outside"},
		noSignals: {"does not hold", "signal a process outside"},
		noGateway: {"could not reach the gateway"},
	} {
		t.Run(name, func(t *testing.T) {
			m := mac(t)
			useStandIn(t, m, name)
			m.Inside("touch src/ran").Exits(125).Says(said...)
			m.WantAbsent("src/ran")
			if name == nothing {
				m.Paddock("doctor").Fails().Prints("does not hold")
				useSeatbelt(t, m)
				m.Inside("touch src/ran").OK()
			}
		})
	}
}

func TestAMissingOrFailingSandboxExecIsExplained(t *testing.T) {
	m := mac(t)
	m.Setenv("PADDOCK_SANDBOX_EXEC", m.Script("~/broken", "#!/bin/sh\necho 'sandbox_apply: Operation not permitted' >&2; exit 71"))
	m.Inside("true").Exits(125).Says("sandbox_apply: Operation not permitted", "outside other sandboxes")
	m.Unsetenv("PADDOCK_SANDBOX_EXEC")
	m.Inside("true").Exits(125).Says("needs macOS")
}

func TestTheGatewayDecidesAndSwapsSecrets(t *testing.T) {
	m := mac(t)
	api := m.World.HTTPS("api.test", rig.Text("hello"))
	other := m.World.HTTPS("other.test", rig.Text("other"))
	m.Setenv("TOKEN", "made-up-value-1234")
	m.Inside(`echo "$TOKEN"; curl -fsS -H "Authorization: Bearer $TOKEN" https://api.test; curl -fsS https://other.test`, "--secret", "TOKEN=api.test").
		Fails().Prints("hello").Says("refused other.test").Lacks("made-up-value-1234")
	if got := api.Requests()[0].Header.Get("Authorization"); got != "Bearer made-up-value-1234" || other.Connections() > 0 {
		t.Errorf("the server got %q, and the other one %d connections", got, other.Connections())
	}
}

// launchctl keeps a file for each job that is loaded, and notes each change.
const launchctl = `#!/bin/sh
cd ~/jobs
case $1 in
print) exec test -e "${2##*/}" ;;
bootout) rm "${2##*/}" ;;
bootstrap) set -C; test ! -e ../no-desktop && : > "$(basename "$3" .plist)" || { echo 'Bootstrap failed: 125'; exit 125; } ;;
esac
echo "$1 ${2##*/}" >> ../calls
`

func TestHermesRunsAsALaunchdJob(t *testing.T) {
	m := mac(t)
	const job = "~/Library/LaunchAgents/paddock.hermes-gateway.plist"
	m.Setenv("PADDOCK_LAUNCHCTL", m.Script("~/launchctl", launchctl))
	m.Script("~/tools/bin/hermes", "#!/bin/sh\necho \"$* in $PADDOCK_SANDBOX at $PWD\"")
	m.PrependPath("~/tools/bin")
	m.Write("~/jobs/ai.hermes.gateway", "")
	dir := m.Path(`~/a <b> & "c"`)

	m.Paddock("service", "install", "--dir", "~/Library", "hermes").Exits(125).Says("launchd")
	m.Paddock("service", "install", "--dir", dir, "hermes").OK().Prints("it is started")
	m.WantFile("~/calls", fmt.Sprintf("disable ai.hermes.gateway\nbootout ai.hermes.gateway\nenable paddock.hermes-gateway\nbootstrap %d\n", m.UID))
	// Python's reader of property lists starts the job as launchd would.
	m.Exec("python3", "-c", `import os, plistlib, sys
job = plistlib.load(open(sys.argv[1], "rb"))
assert job["RunAtLoad"] and job["KeepAlive"] and job["Label"] == "paddock.hermes-gateway"
os.chdir(job["WorkingDirectory"])
os.execve(job["ProgramArguments"][0], job["ProgramArguments"], {**os.environ, **job["EnvironmentVariables"]})`, m.Path(job)).
		OK().Is("gateway run in hermes-gateway at " + dir)
	m.Paddock("service", "install", "--dir", dir, "hermes").OK().Prints("up to date", "it is started")

	m.Paddock("service", "uninstall", "hermes").OK().Prints("removed", "stays off")
	m.WantAbsent(job)
	m.WantAbsent("~/jobs/paddock.hermes-gateway")

	m.Write("~/no-desktop", "")
	m.Paddock("service", "install", "hermes").Exits(125).Says("Bootstrap failed: 125", "desktop")
	m.Write(job, "the user's own")
	m.Paddock("service", "install", "hermes").Exits(125).Says("not written by paddock")
	m.WantFile(job, "the user's own")
}
