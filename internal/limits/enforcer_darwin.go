package limits

import (
	"errors"
	"os/exec"
	"strconv"
	"syscall"
	"time"
)

// Enforcer is never made on macOS, which has no way to keep a sandbox's processes together.
type Enforcer struct{}

// Start refuses.
func Start(Limits, Target, func(Breach)) (*Enforcer, error) {
	return nil, errors.New("macOS cannot bound a sandbox's memory, processors or processes")
}

// Check has nothing to look at.
func (*Enforcer) Check() time.Duration { return 0 }

// Usage is zero.
func (*Enforcer) Usage() (cpu time.Duration, memory int64) { return 0, 0 }

// Close has nothing to stop.
func (*Enforcer) Close() {}

// ContinueAfter has another process send this one SIGCONT after a time, and then
// every second. A suspended process sees no timer of its own expire.
func ContinueAfter(d time.Duration) (cancel func(), err error) {
	const script = `while /bin/sleep "$1" && kill -CONT "$PPID"; do set 1; done`
	alarm := exec.Command("/bin/sh", "-c", script, "paddock-alarm", strconv.Itoa(int(d/time.Second)+1))
	alarm.Env, alarm.Dir, alarm.SysProcAttr = []string{}, "/", &syscall.SysProcAttr{Setsid: true}
	if err := alarm.Start(); err != nil {
		return nil, err
	}
	return func() {
		_ = syscall.Kill(-alarm.Process.Pid, syscall.SIGKILL)
		_ = alarm.Wait() // it was killed
	}, nil
}
