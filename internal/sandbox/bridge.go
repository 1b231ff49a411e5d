package sandbox

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"paddock/internal/bridge"
	"paddock/internal/journal"
	"paddock/internal/plan"
)

// maxLinks bounds the tabs that a sandbox can open in a minute.
const maxLinks = 10

type bridgePart struct {
	mu     sync.Mutex
	opened []time.Time
}

// addBridge puts the stand-ins for the desktop's programs first on PATH. On a
// desktop they are there without the opt-in too, so that they can name it.
func (s *Sandbox) addBridge(extras *plan.Extras) {
	desktop := s.Policy().Desktop
	var names []string
	if s.signsWithGPG() {
		names = append(names, bridge.Signer)
	}
	if !s.Configure && (desktop.OpenLinks.Value || desktop.PasteImages.Value || s.Env.Get("DISPLAY")+s.Env.Get("WAYLAND_DISPLAY") != "") {
		names = append(names, bridge.Programs()...)
		extras.Env["PATH"] = bridge.Dir + ":" + cmp.Or(extras.Env["PATH"], s.Env.Get("PATH"), "/usr/bin:/bin")
		extras.Env["BROWSER"] = bridge.Dir + "/xdg-open"
	}
	if desktop.PasteImages.Value {
		// Some agents look here before they try a clipboard program.
		extras.Env["XDG_SESSION_TYPE"] = "wayland"
	}
	if names == nil {
		return
	}
	self, _ := os.Executable()
	for _, name := range names {
		extras.Steps = append(extras.Steps, plan.Step{Op: plan.Link, Source: self, Target: bridge.Dir + "/" + name})
	}
}

func (s *Sandbox) startBridge() error {
	if desktop := s.Policy().Desktop; s.Bare || !desktop.OpenLinks.Value && !desktop.PasteImages.Value && !s.signsWithGPG() {
		return nil
	}
	return s.serveInside(bridge.Socket, maxAsking, func(conn net.Conn) {
		var request bridge.Request
		if conn.SetReadDeadline(time.Now().Add(whyPatience)) != nil || json.NewDecoder(io.LimitReader(conn, bridge.MaxRequest)).Decode(&request) != nil {
			return
		}
		reply, err := s.answerBridge(request)
		if err != nil {
			reply = bridge.Reply{Error: err.Error()}
		}
		_ = conn.SetWriteDeadline(time.Now().Add(whyPatience))
		_ = json.NewEncoder(conn).Encode(reply)
	})
}

// serveInside answers on a socket inside, with at most that many clients at once.
func (s *Sandbox) serveInside(socket string, most int, serve func(net.Conn)) error {
	listener, err := s.instance.Listen("unix", socket)
	if err != nil {
		return fmt.Errorf("listen on %s: %w", socket, err)
	}
	s.onClose(listener.Close)
	go func() {
		for busy := make(chan struct{}, most); ; {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			busy <- struct{}{}
			go func() {
				defer func() { <-busy }()
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return nil
}

func (s *Sandbox) answerBridge(request bridge.Request) (reply bridge.Reply, err error) {
	host, desktop := bridge.Host{Resolver: s.hostPrograms()}, s.Policy().Desktop
	switch op := request.Op; {
	case op == bridge.Open && desktop.OpenLinks.Value:
		err = s.openLink(host, string(request.Data))
	case op == bridge.ListTypes && desktop.PasteImages.Value:
		reply.Stdout, err = host.Types(s.ctx)
	case op == bridge.Paste && desktop.PasteImages.Value:
		reply.Stdout, err = host.Image(s.ctx, string(request.Data))
		s.recordUse(journal.KindDesktop, "clipboard", "paste an image", "desktop.pasteImages", err)
	case op == bridge.Sign && s.signsWithGPG():
		signing := s.hosting.record.Signing
		reply.Stdout, reply.Stderr, err = host.SignObject(s.ctx, signing.Program, signing.Key, request.Data)
		s.recordUse(journal.KindSecret, "gpg", "sign", connectRule, err)
		if err != nil {
			s.notef("could not sign: %v", err)
		}
	default:
		err = bridge.Off(op)
	}
	return reply, err
}

func (s *Sandbox) recordUse(kind journal.Kind, target, detail, rule string, refusal error) {
	event := journal.Event{Kind: kind, Decision: journal.Allow, Target: target, Detail: detail, Rule: rule}
	if refusal != nil {
		event.Decision, event.Rule = journal.Deny, refusal.Error()
	}
	s.record(event)
}

func (s *Sandbox) openLink(host bridge.Host, unsafeAddress string) error {
	target, ok := bridge.WebHost(unsafeAddress)
	if !ok {
		return errors.New("only plain http and https addresses are opened")
	}
	name, number, _ := net.SplitHostPort(target)
	port, _ := strconv.Atoi(number)
	var err error
	published := slices.Contains([]string{"localhost", "127.0.0.1", "::1"}, name) && slices.Contains(s.publishedPorts(), port)
	if d := s.Policy().DecideLink(name, port); !d.Allow && !published {
		err = fmt.Errorf("%s%s", d.Reason(), clause("; ", d.Remedy, ""))
		if strings.HasPrefix(target, "localhost:") || strings.HasPrefix(target, "127.0.0.1:") {
			err = fmt.Errorf("%w; for a server inside: paddock allow --port %d", err, port)
		}
	} else if !s.bridge.admit(time.Now()) {
		err = fmt.Errorf("%d links were opened in the last minute", maxLinks)
	} else {
		err = host.Open(unsafeAddress)
	}
	s.recordUse(journal.KindDesktop, target, "open a link", "desktop.openLinks", err)
	return err
}

func (b *bridgePart) admit(now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.opened = slices.DeleteFunc(b.opened, func(then time.Time) bool { return now.Sub(then) > time.Minute })
	if len(b.opened) >= maxLinks {
		return false
	}
	b.opened = append(b.opened, now)
	return true
}
