package srt

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"reflect"

	"golang.org/x/sys/unix"

	"paddock/internal/config"
	"paddock/internal/fault"
	"paddock/internal/policy"
	"paddock/internal/sandbox"
)

// openControl adopts an inherited descriptor; zero means that there is none.
func openControl(fd int) (*os.File, error) {
	if fd == 0 {
		return nil, nil
	}
	// One that closes on exec was not inherited: it is the Go runtime's own.
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	mode, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	var stat unix.Stat_t
	if err != nil || flags&unix.FD_CLOEXEC != 0 || mode&unix.O_ACCMODE == unix.O_WRONLY ||
		unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		return nil, fault.New(fmt.Sprintf("--control-fd %d is not open for reading", fd), fmt.Sprintf("give srt the reading end of a pipe, as in %d<fifo", fd))
	}
	unix.CloseOnExec(fd)
	return os.NewFile(uintptr(fd), fmt.Sprint("control fd ", fd)), nil
}

// updates are whole settings, one a line, of which the lists of hosts take effect.
type updates struct {
	file   *os.File
	first  settings
	report func(error)
}

// follow applies lines until there are no more. It fails only if it could read none.
func (u updates) follow(s *sandbox.Sandbox) error {
	lines := bufio.NewScanner(u.file)
	lines.Buffer(nil, policy.MaxSize)
	heard := false
	for lines.Scan() {
		if heard = true; len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		if err := u.apply(s, lines.Bytes()); err != nil {
			u.report(fault.Wrap(err, "Invalid config on "+u.file.Name()+": ignored, previous config still in force", ""))
		}
	}
	err := lines.Err()
	if err != nil && heard {
		u.report(fault.Wrap(err, "cannot read "+u.file.Name()+", so no more settings will apply", ""))
		return nil
	}
	return err
}

func (u updates) apply(s *sandbox.Sandbox, line []byte) error {
	next, err := parseSettings(u.file.Name(), line)
	if err != nil {
		return err
	}
	// A host that came with a rule must not be allowed without it.
	if !reflect.DeepEqual(next.Network.Rules, u.first.Network.Rules) {
		return fault.New("request rules cannot change while the command runs", "start srt again")
	}
	doc, err := policy.Parse(next.name, next.JSON(), policy.LayerFile, config.Vars(s.Env))
	if err != nil {
		return err
	}
	s.ReplaceHosts(doc)
	return nil
}
