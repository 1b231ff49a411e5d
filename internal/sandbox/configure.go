package sandbox

import (
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/bridge"
	"paddock/internal/fault"
	"paddock/internal/netns"
	"paddock/internal/plan"
)

const (
	// signInEvery is how soon a callback port is published: before a person, or
	// a script, has read the address that names it.
	signInEvery = 10 * time.Millisecond
	// These bound what a hostile plugin can open on the host.
	maxCallbackPorts = 16
	maxAddresses     = 8
	maxAddressText   = 64 << 10

	openerDir   = plan.RunDir + "/open"
	addressFile = "addresses"
)

// opener stands in for the browser. Its last argument is the address, as in `gio open URL`.
const opener = "#!/bin/sh\nfor address; do :; done\nprintf '%s\\n' \"$address\" >> " + openerDir + "/" + addressFile + "\n"

// prepareSignIn gives an agent a browser to call. In an ordinary run that only
// tells paddock to point at `paddock configure`.
func (s *Sandbox) prepareSignIn() error {
	names := []string{"xdg-open"}
	if s.Configure {
		if s.Project != s.Env.Dir {
			return fault.New("the folder for temporary files lies in the repository "+s.Env.Tilde(s.Project),
				"set TMPDIR to a folder outside it: no project may be in view while an agent's settings are writable")
		}
		names = append(names, "x-www-browser", "sensible-browser")
		if s.features.Seatbelt {
			names = append(names, "open")
		}
		s.extras.Env["PATH"] = strings.TrimSuffix(openerDir+":"+s.Env.Get("PATH"), ":")
	}
	s.extras.Steps = append(s.extras.Steps, plan.Step{Op: plan.Dir, Target: openerDir})
	for _, name := range names {
		s.extras.Steps = append(s.extras.Steps,
			plan.Step{Op: plan.File, Target: openerDir + "/" + name, Data: []byte(opener), Mode: 0o755})
	}
	s.extras.Env["BROWSER"] = openerDir + "/xdg-open"
	return nil
}

// signIn leads a sign-in out to the browser, and the browser's answer back in.
type signIn struct {
	*Sandbox
	// addresses is the file that the opener appends to, and passed how many of
	// its lines have been dealt with.
	addresses *os.File
	passed    int
	tried     map[int]bool
}

// startSignIn needs the network to be up.
func (s *Sandbox) startSignIn() error {
	if s.agent.state == nil {
		return nil
	}
	dir, err := s.instance.OpenDir(openerDir)
	if err != nil {
		return err
	}
	defer dir.Close()
	fd, err := unix.Openat(int(dir.Fd()), addressFile, unix.O_RDONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return fault.Wrap(err, "cannot make the file for sign-in addresses", "check that memory is free")
	}
	in := &signIn{Sandbox: s, addresses: os.NewFile(uintptr(fd), addressFile), tried: map[int]bool{netns.Port: true}}
	if !s.Configure {
		s.onClose(func() error {
			if name := s.layers.profile.Name; len(in.asked()) > 0 {
				s.notef("%s asked for a browser, which a run does not have; to sign in, use `paddock configure %[1]s`", name)
			}
			return in.addresses.Close()
		})
		return nil
	}
	done := make(chan struct{})
	s.onClose(func() error {
		<-done
		// An agent may ask for its address to be opened and end at once.
		in.passOn(in.asked())
		return in.addresses.Close()
	})
	go func() {
		defer close(done)
		in.follow()
	}()
	return nil
}

func (in *signIn) follow() {
	ticker := time.NewTicker(signInEvery)
	defer ticker.Stop()
	for {
		select {
		case <-in.ctx.Done():
			return
		case <-ticker.C:
		}
		// Read first and open last, so that the port is there for the browser.
		asked := in.asked()
		in.publishCallbacks()
		in.passOn(asked)
	}
}

func (in *signIn) publishCallbacks() {
	ports, _ := in.listeningPorts() // it fails only when the sandbox is gone
	for _, port := range ports {
		if in.tried[port] || len(in.tried) > maxCallbackPorts {
			continue
		}
		in.tried[port] = true
		if _, err := in.publish(port); err != nil {
			in.warnf("the browser's answer cannot reach %s: %v; %s", in.layers.profile.Name, err, fault.Remedy(err))
		}
	}
}

// asked returns the whole lines that the opener has added since the last call.
func (in *signIn) asked() []string {
	text, _ := io.ReadAll(io.NewSectionReader(in.addresses, 0, maxAddressText))
	lines := strings.Split(string(text), "\n")
	lines = lines[:min(len(lines)-1, maxAddresses)]
	fresh := lines[min(in.passed, len(lines)):]
	in.passed += len(fresh)
	return fresh
}

// passOn hands web addresses to the host. Any other kind could start a program there.
func (in *signIn) passOn(unsafeAddresses []string) {
	for _, address := range unsafeAddresses {
		if _, isWeb := bridge.WebHost(address); !isWeb {
			in.warnf("not opened, as it is not an http or https address: %.200s", address)
			continue
		}
		in.warnf("to sign in, open %s", address)
		if in.OpenBrowser {
			_ = bridge.Host{Resolver: in.hostPrograms()}.Open(address) // The address has been printed.
		}
	}
}
