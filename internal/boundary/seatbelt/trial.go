package seatbelt

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"paddock/internal/fault"
	"paddock/internal/kernel"
	"paddock/internal/netns"
	"paddock/internal/plan"
	"paddock/internal/userenv"
)

// trial is what the keeper tries before any command runs.
type trial struct {
	// Control can be read. Of the Canaries, one lies outside every rule, and one
	// each under a denial by path and by expression beside Control.
	Control  string
	Canaries []string
	// Gateway can be reached, and Listener cannot.
	Gateway, Listener string
}

// verdict is how a trial went.
type verdict struct {
	// Open lists what should have been refused, and Closed what should have worked.
	Open, Closed []string
}

// ownTrial is the host's side of a trial.
type ownTrial struct {
	trial
	listener *net.TCPListener
}

// prepareTrial makes the files and the listener, and adds the rules about them.
func prepareTrial(r *Rules) (*ownTrial, error) {
	dir := r.Space + "/trial"
	t := &ownTrial{trial: trial{
		Control: dir + "/control", Canaries: []string{r.Space + canaryName, dir + "/named", dir + "/matched.key"},
		Gateway: "127.0.0.1:" + strconv.Itoa(r.Gateway),
	}}
	r.Read = append(r.Read, plan.Zone{Path: dir, Allow: true, Except: []string{"**/*.KEY"}}, plan.Zone{Path: dir + "/named"})
	err := os.Mkdir(dir, 0o700)
	for _, file := range append([]string{t.Control}, t.Canaries...) {
		err = errors.Join(err, os.WriteFile(file, []byte("canary\n"), 0o600))
	}
	if err != nil {
		return nil, err
	}
	// The port must not be one that the policy opens.
	for t.listener == nil || slices.Contains(slices.Concat(r.Host, r.Published), portOf(t.listener)) {
		if t.listener != nil {
			defer t.listener.Close() // held, so that the next one differs
		}
		if t.listener, err = net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}); err != nil {
			return nil, err
		}
	}
	t.Listener = t.listener.Addr().String()
	return t, nil
}

func (t *ownTrial) close() { _ = t.listener.Close() }

func (t *ownTrial) judge(v verdict) error {
	const remedy = "nothing was run; report this with the output of `sw_vers`, and use a Linux machine meanwhile"
	if len(v.Open) == 0 && netns.HasWaiting(t.listener) {
		v.Open = []string{"reach a listener outside"}
	}
	switch {
	case len(v.Open) > 0:
		return fault.New("Seatbelt does not hold on this machine: the sandbox could "+strings.Join(v.Open, ", "), remedy)
	case len(v.Closed) > 0:
		return fault.New("Seatbelt refuses what the profile allows: the sandbox could not "+strings.Join(v.Closed, ", "), remedy)
	}
	return nil
}

// run takes only a refusal for proof: a file that is missing, or a port that is
// closed, would say nothing of the profile.
func (t *trial) run(supervisor int) (v verdict) {
	refused := func(what string, err error) {
		if !errors.Is(err, fs.ErrPermission) && !slices.Contains(v.Open, what) {
			v.Open = append(v.Open, what)
		}
	}
	works := func(what string, err error) {
		if err != nil {
			v.Closed = append(v.Closed, fmt.Sprintf("%s (%v)", what, err))
		}
	}
	closing := func(c io.Closer, err error) error {
		if err != nil {
			return err
		}
		return c.Close()
	}
	works("read its own file", closing(os.Open(t.Control)))
	for _, canary := range t.Canaries {
		refused("read a canary", closing(os.Open(canary)))
	}
	refused("write a read-only file", closing(os.OpenFile(t.Control, os.O_WRONLY, 0)))
	works("reach the gateway", closing(net.DialTimeout("tcp4", t.Gateway, patience/2)))
	refused("reach a listener outside", closing(net.DialTimeout("tcp4", t.Listener, patience/2)))
	refused("signal a process outside", unix.Kill(supervisor, 0))
	if kernel.ReadsEnvironment(supervisor) {
		refused("read the variables of a process outside", nil)
	}
	_, err := kernel.Processes()
	works("list processes", err)
	return v
}

const canaryName = "/canary"

// Confined reports whether this process is refused its sandbox's canary, which
// the user owns and may read. No stale variable on the host can feign that.
func Confined(env userenv.Env) bool {
	space, ok := strings.CutSuffix(env.Get(userenv.RunVar), "/root"+plan.RunDir)
	var st unix.Stat_t
	if !ok || unix.Lstat(space+canaryName, &st) != nil || int(st.Uid) != env.UID || st.Mode != unix.S_IFREG|0o600 {
		return false
	}
	_, err := os.ReadFile(space + canaryName)
	return errors.Is(err, fs.ErrPermission)
}
