package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"time"

	"paddock/internal/fault"
	"paddock/internal/hermes"
	"paddock/internal/userenv"
)

// launchctlVar names a program that stands in for launchctl on other systems, for tests.
const launchctlVar = "PADDOCK_LAUNCHCTL"

// launchd is the user's login session on a Mac.
type launchd struct {
	env             userenv.Env
	program, domain string
}

// findLaunchd reports false where services are systemd's.
func findLaunchd(env userenv.Env) (launchd, bool) {
	l := launchd{env: env, program: env.Get(launchctlVar), domain: "gui/" + strconv.Itoa(env.UID)}
	if runtime.GOOS == "darwin" {
		l.program = "/bin/launchctl"
	}
	return l, l.program != ""
}

func (l launchd) call(args ...string) error {
	const patience = 2 * time.Minute
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if output, err := exec.CommandContext(ctx, l.program, args...).CombinedOutput(); err != nil {
		return fault.New(fmt.Sprintf("`launchctl %s` failed: %s", args[0], firstLineOr(output, err)), "run this again in a session of the Mac's desktop")
	}
	return nil
}

// stop returns once the job is gone, which can be after bootout has returned.
func (l launchd) stop(label string) error {
	const patience = time.Minute
	job := l.domain + "/" + label
	loaded := func() bool { return l.call("print", job) == nil }
	if !loaded() {
		return nil
	}
	err := l.call("bootout", job)
	for deadline := time.Now().Add(patience); loaded(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			return cmp.Or(err, fault.New(label+" does not stop", "see `launchctl print "+job+"`"))
		}
	}
	return nil
}

// start first ends Hermes' own job, so that no gateway is left outside a sandbox.
func (l launchd) start(say func(string, ...any)) error {
	for _, step := range []func() error{
		func() error { return l.call("disable", l.domain+"/"+hermes.OwnLabel) },
		func() error { return l.stop(hermes.OwnLabel) },
		func() error { return l.stop(hermes.Label) },
		func() error { return l.call("enable", l.domain+"/"+hermes.Label) },
		func() error { return l.call("bootstrap", l.domain, hermes.JobPath(l.env)) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	say("it is started, and writes to %s; after changing the policy, run: launchctl kickstart -k %s/%s",
		l.env.Tilde(hermes.JobLog(l.env)), l.domain, hermes.Label)
	return nil
}

func (l launchd) uninstall(say func(string, ...any)) error {
	if !hermes.HasJob(l.env) {
		say("nothing to do: paddock has installed no service for hermes")
		return nil
	}
	path := hermes.JobPath(l.env)
	if err := l.stop(hermes.Label); err != nil {
		return err
	}
	if err := os.Remove(path); err != nil {
		return fault.Wrap(err, "cannot remove "+l.env.Tilde(path), "make its folder writable")
	}
	say("removed %s", l.env.Tilde(path))
	say("Hermes' own job stays off, as it runs without a sandbox; to allow it: launchctl enable %s/%s", l.domain, hermes.OwnLabel)
	return nil
}
