package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"paddock/internal/fault"
	"paddock/internal/kernel"
)

const (
	maxOutput = 1 << 20
	// grace is how long a wrapper has to clear up after SIGTERM.
	grace = 2 * time.Second
)

var errFlood = errors.New("it printed more than 1 MiB")

// terminal stands in for the user's, so that typing into it harms nobody.
type terminal struct {
	master, slave *os.File
}

func openTerminal() (*terminal, error) {
	master, slave, err := pty.Open()
	return &terminal{master, slave}, err
}

func (t *terminal) close() {
	_, _ = t.slave.Close(), t.master.Close()
}

// typed returns what waits to be read, as a shell would get it next.
func (t *terminal) typed() string {
	fd := int(t.slave.Fd())
	if modes, err := unix.IoctlGetTermios(fd, kernel.GetModes); err == nil {
		modes.Lflag &^= unix.ICANON
		modes.Cc[unix.VMIN], modes.Cc[unix.VTIME] = 0, 0
		_ = unix.IoctlSetTermios(fd, kernel.SetModes, modes)
	}
	_ = unix.SetNonblock(fd, true) // gVisor's terminals ignore those modes
	buffer := make([]byte, 4096)
	n, _ := unix.Read(fd, buffer)
	return string(buffer[:max(n, 0)])
}

// capture keeps what is written to it, up to a bound.
type capture struct {
	mu    sync.Mutex
	text  strings.Builder
	flood func(error)
}

func (c *capture) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.text.Len()+len(p) > maxOutput {
		c.flood(errFlood)
		return 0, errFlood
	}
	return c.text.Write(p)
}

func (c *capture) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.text.String()
}

// output is what a wrapper printed, and how it ended.
type output struct {
	text, said string
	exit       error
}

// run runs argv in a session of its own, on the trial's terminal.
func (t *trial) run(ctx context.Context, argv, vars []string, patience time.Duration) (output, error) {
	ctx, flood := context.WithCancelCause(ctx)
	defer flood(nil)
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("it did not finish in %s", patience))
	defer cancel()
	stdout, stderr := &capture{flood: flood}, &capture{flood: flood}
	go io.Copy(stderr, t.terminal.master) //nolint:errcheck // it ends with the terminal

	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = t.env.Dir, slices.Concat(vars, t.vars)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = t.terminal.slave, stdout, stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	cmd.WaitDelay = grace
	if err := cmd.Start(); err != nil {
		return output{}, err
	}
	out := output{exit: cmd.Wait()}
	// Nothing of the probe may write after its canaries are removed.
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
	out.text, out.said = stdout.String(), stderr.String()
	return out, context.Cause(ctx)
}

// withLastWords adds how a program ended to why its probe gave no result.
func (o output) withLastWords(why error) error {
	const most = 300
	if exit, ok := errors.AsType[*exec.ExitError](o.exit); ok && exit.Exited() {
		why = fmt.Errorf("%w (exit code %d)", why, exit.ExitCode())
	}
	words := cmp.Or(strings.TrimSpace(o.said), strings.TrimSpace(o.text))
	if words == "" {
		return why
	}
	return fmt.Errorf("%w\nits last words: %s", why, fault.Escape(words[max(0, len(words)-most):]))
}
