package account

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/wire"
)

// patience bounds each wait for the helper.
const patience = time.Minute

// Helper is the user's end of the helper, which ends when this process does.
// Its methods may be called from several goroutines.
type Helper struct {
	Account

	mu      sync.Mutex
	channel *wire.Conn
}

// Start starts the helper for the account with that name. If the machine is not
// set up for that, the error's remedy is the steps.
func Start(name string) (*Helper, error) {
	owner := IDs{os.Getuid(), os.Getgid()}
	// This comes first, since the steps must not be offered where they are unsafe.
	if owner.UID != 0 {
		if err := checkSudo(); err != nil {
			return nil, err
		}
	}
	found, err := Find(name, owner)
	if err != nil {
		return nil, err
	}
	cmd, err := helperCommand(name, owner)
	if err != nil {
		return nil, err
	}
	ours, theirs, err := wire.Pair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	// To root, it is this side that is presumed hostile.
	h := &Helper{Account: found}
	if h.channel, err = wire.GuestEnd(ours); err != nil {
		return nil, err
	}
	var said bytes.Buffer
	// With no terminal, sudo neither asks nor stands between the two.
	cmd.Stdin, cmd.Stderr, cmd.Dir, cmd.Env = theirs, &said, "/", []string{}
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setsid: true}, time.Second
	if err := errors.Join(cmd.Start(), theirs.Close()); err != nil {
		h.Close()
		return nil, fault.Wrap(err, "cannot start "+cmd.Path, "check that it is installed whole")
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = cmd.Wait() // the channel tells how it went
	}()
	if err = h.ask(request{Op: opGreet}); err == nil {
		return h, nil
	}
	h.Close()
	select {
	case <-ended:
		if words := strings.Join(strings.Fields(said.String()), " "); words != "" {
			err = fmt.Errorf("%.500s", words)
		}
	case <-time.After(2 * cmd.WaitDelay):
	}
	return nil, notSetUp(err, name, owner)
}

// checkSudo fails where the rule cannot work, or would give root to whoever can replace the helper.
func checkSudo() error {
	if barred, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0); barred == 1 {
		return fault.New("process.user needs sudo, which cannot work where no_new_privs is set, as in a sandbox",
			"start paddock outside it; in a systemd unit, drop NoNewPrivileges")
	}
	for _, place := range []string{HelperPath, fsutil.Resolve(HelperPath)} {
		for ; place != "/"; place = filepath.Dir(place) {
			var stat unix.Stat_t
			if unix.Stat(place, &stat) == nil && (stat.Uid != 0 || stat.Mode&unix.S_IWOTH != 0 || stat.Gid != 0 && stat.Mode&unix.S_IWGRP != 0) {
				return fault.New(fmt.Sprintf("others than root can change %s, so a sudo rule for %s would make them root", place, HelperPath),
					fmt.Sprintf("as root, remove that helper if it is there, and run: chown root %s && chmod go-w %[1]s", fault.ShellWord(place)))
			}
		}
	}
	return nil
}

// helperCommand does not search PATH, where a sandbox may have left a sudo.
func helperCommand(name string, owner IDs) (*exec.Cmd, error) {
	if owner.UID == 0 {
		return &exec.Cmd{Path: "/proc/self/exe", Args: []string{HelperName, name}}, nil
	}
	if _, err := os.Stat(HelperPath); err != nil {
		return nil, notSetUp(err, name, owner)
	}
	for _, sudo := range []string{"/usr/bin/sudo", "/bin/sudo", "/run/wrappers/bin/sudo"} {
		if _, err := os.Stat(sudo); err == nil {
			return exec.Command(sudo, "-n", "--", HelperPath, name), nil
		}
	}
	return nil, fault.New("process.user needs sudo, which is not installed", "install the package sudo")
}

// Admit makes the account the only one in the user namespace of a process. The
// namespace must be new, and the user's.
func (h *Helper) Admit(pid int) error { return h.ask(request{Op: opAdmit, PID: pid}) }

// Swap makes a tree of mounts that is attached nowhere show the user's files as
// the account's, and the account's as the user's. Without deep, only its top.
func (h *Helper) Swap(tree *os.File, deep bool) error {
	return h.ask(request{Op: opSwap, Deep: deep}, tree)
}

// Close lets the helper end.
func (h *Helper) Close() { _ = h.channel.Close() }

func (h *Helper) ask(r request, files ...*os.File) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	defer time.AfterFunc(patience, h.Close).Stop()
	r.Version = version
	var answer reply
	err := h.channel.Send(r, files...)
	if err == nil {
		_, err = h.channel.Receive(&answer)
	}
	switch {
	case err != nil:
		return fmt.Errorf("%s does not answer: %w", HelperName, err)
	case answer.Errno != 0:
		return fmt.Errorf("%s: %w", answer.Error, syscall.Errno(answer.Errno))
	case answer.Error != "":
		return errors.New(answer.Error)
	}
	return nil
}
