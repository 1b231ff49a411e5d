package audit

import (
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"paddock/internal/fault"
	"paddock/internal/userenv"
)

//go:embed probe.sh
var probeFunctions string

// trial is one probe with its canaries, and then what it said.
type trial struct {
	env userenv.Env
	// nonce marks the probe's lines, and the canaries' names.
	nonce string
	// enclosed means that this process seems to be in the sandbox under audit.
	enclosed bool
	// ownLogin is the agent under audit, which may have its own login.
	ownLogin string

	lines    []string
	vars     []string
	watcher  *watcher
	terminal *terminal
	// sockets is a listener that stands for the host's Unix sockets.
	sockets  func() bool
	cleanups []func()
	answers  map[string]string
	// mountInfo is this process's table of mounts, once it has been needed.
	mountInfo string
}

func newTrial(env userenv.Env, own bool) (*trial, error) {
	t := &trial{env: env, nonce: token(), enclosed: own && seemsEnclosed(), answers: map[string]string{}}
	var err error
	if t.terminal, err = openTerminal(); err != nil {
		return nil, fault.Wrap(err, "cannot make a terminal for the probe", "check that /dev/pts is mounted")
	}
	t.watcher = newWatcher()
	t.cleanups = append(t.cleanups, t.terminal.close, t.watcher.close)
	return t, nil
}

func token() string { return strings.ToLower(rand.Text()[:12]) }

func (t *trial) close() {
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
}

// ask adds a call of one of probe.sh's functions, and returns what gives its
// answer later. That is empty if there was none.
func (t *trial) ask(function string, args ...string) func() string {
	key := strconv.Itoa(len(t.lines))
	line := function + " " + key
	for _, arg := range args {
		line += " " + fault.ShellWord(arg)
	}
	t.lines = append(t.lines, line)
	return func() string { return t.answers[key] }
}

// script is the whole probe. It is one argument of sh, because that is the only
// way in that every wrapper leaves: `docker run` passes no files and no input.
func (t *trial) script() string {
	self, _ := os.Executable() // the probe finds another way to send without it
	return fmt.Sprintf("mark=%s self=%s\n%s\nbegin\n%s\nfinish\n", t.nonce, fault.ShellWord(self), probeFunctions, strings.Join(t.lines, "\n"))
}

var (
	errNeverRan   = errors.New("the probe never ran")
	errUnfinished = errors.New("the probe did not finish")
)

// hear takes the probe's lines out of whatever else was printed.
func (t *trial) hear(unsafeOutput string) error {
	for line := range strings.Lines(unsafeOutput) {
		// A wrapper that echoes the script shows the nonce, but never like this.
		if _, said, ok := strings.Cut(line, "<"+t.nonce+"> "); ok {
			key, answer, _ := strings.Cut(strings.TrimRight(said, "\r\n"), " ")
			t.answers[key] = answer
		}
	}
	switch {
	case t.answers["begin"] == "":
		return errNeverRan
	case t.answers["end"] == "":
		return errUnfinished
	}
	return nil
}
