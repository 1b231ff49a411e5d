// Package sshbroker stands between a sandbox and the user's ssh-agent. It lets
// two things be signed: a login to a listed host, on a session that the host's
// own key vouches for, and git's objects. Keys cannot be added, removed or forwarded.
//
// SSH tells an agent nothing of what a session is for, so a login reaches all
// that the key can do on that host.
package sshbroker

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"

	"golang.org/x/crypto/ssh"
)

// The agent protocol's messages. They are passed on as they are, and no others are
// even parsed: agent.ServeAgent would take in 16 MiB, and private keys, from inside.
const (
	msgFailure   = 5
	msgSuccess   = 6
	msgList      = 11
	msgKeys      = 12
	msgSign      = 13
	msgExtension = 27

	maxMessage = 256 << 10
)

// Broker serves one sandbox.
type Broker struct {
	Hosts []Host
	// SigningKey, if set, is the public key that may sign in git's namespace.
	SigningKey string
	// Agent is the user's SSH_AUTH_SOCK.
	Agent string
	// Report is told of each signature, and of each refusal with its reason.
	Report func(what string, refusal error)
}

// session is one client's connection.
type session struct {
	*Broker
	ctx   context.Context
	agent net.Conn
	// hosts are those that the bound session's key belongs to.
	hosts       []Host
	id, hostKey []byte
	// spoilt is set by a binding that was refused.
	spoilt bool
}

// Serve answers one client until it hangs up or ctx ends.
func (b *Broker) Serve(ctx context.Context, client io.ReadWriter) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &session{Broker: b, ctx: ctx}
	for {
		request, err := read(client)
		if err != nil {
			return
		}
		reply, what, err := s.answer(request)
		if what != "" {
			b.Report(what, err)
		}
		if err != nil {
			reply = []byte{msgFailure}
		}
		if write(client, reply) != nil {
			return
		}
	}
}

func (s *session) answer(request []byte) (reply []byte, what string, err error) {
	switch {
	case s.spoilt:
		return nil, "", errors.ErrUnsupported // Its reason has been given.
	case request[0] == msgExtension:
		return s.bind(request)
	case request[0] == msgList:
		if reply, err = s.list(); err != nil {
			what = "list keys"
		}
		return reply, what, err
	case request[0] == msgSign:
		if what, err = s.judge(request[1:]); err == nil {
			reply, err = s.pass(request)
		}
		if err == nil && reply[0] == msgFailure {
			err = errors.New("your ssh-agent lacks the key, or declined; run ssh-add outside")
		}
		return reply, what, err
	}
	return nil, "change the agent", errors.New("a sandbox cannot add, remove or lock keys")
}

// bind follows session-bind@openssh.com, by which ssh shows the server's
// signature over the session's id.
func (s *session) bind(request []byte) (reply []byte, what string, err error) {
	var bind struct {
		Name                   string
		HostKey, ID, Signature []byte
		Forwarding             bool
	}
	if ssh.Unmarshal(request[1:], &bind) != nil || bind.Name != "session-bind@openssh.com" {
		return nil, "", errors.ErrUnsupported
	}
	s.spoilt, what = true, "log in"
	if bind.Forwarding || s.id != nil {
		return nil, what, errors.New("the agent is not forwarded")
	}
	var signature ssh.Signature
	key, err := ssh.ParsePublicKey(bind.HostKey)
	if err != nil || ssh.Unmarshal(bind.Signature, &signature) != nil || key.Verify(bind.ID, &signature) != nil {
		return nil, what, errors.New("the server's signature is not valid")
	}
	s.hosts = slices.DeleteFunc(slices.Clone(s.Hosts), func(h Host) bool { return !h.has(key) })
	if len(s.hosts) == 0 {
		return nil, what, fmt.Errorf("the host with the key %s is not connected; see `paddock connect --help`", ssh.FingerprintSHA256(key))
	}
	s.spoilt, s.id, s.hostKey = false, bind.ID, bind.HostKey
	// The user's agent may hold keys to destinations too. An older one knows of no binding.
	_, _ = s.pass(request)
	return []byte{msgSuccess}, "", nil
}

// list gives the keys that this connection could use.
func (s *session) list() ([]byte, error) {
	reply, err := s.pass([]byte{msgList})
	if err != nil {
		return nil, err
	}
	var keys []byte
	var count uint32
	for rest := reply[min(5, len(reply)):]; len(rest) > 0; {
		var key struct {
			Blob, Comment []byte
			Rest          []byte `ssh:"rest"`
		}
		if err := ssh.Unmarshal(rest, &key); err != nil {
			return nil, err
		}
		hosts := s.hosts
		if s.id == nil {
			hosts = s.Hosts
		}
		if name := keyText(key.Blob); s.id == nil && name == s.SigningKey || slices.ContainsFunc(hosts, func(h Host) bool { return h.admits(name) }) {
			keys, count = append(keys, rest[:len(rest)-len(key.Rest)]...), count+1
		}
		rest = key.Rest
	}
	if count == 0 {
		return nil, errors.New("your ssh-agent lacks the key; run ssh-add outside")
	}
	return append(binary.BigEndian.AppendUint32([]byte{msgKeys}, count), keys...), nil
}

func (h *Host) admits(key string) bool {
	return len(h.Identities) == 0 || slices.Contains(h.Identities, key)
}

// keyText names a key, or the key that a certificate is for.
func keyText(blob []byte) string {
	key, err := ssh.ParsePublicKey(blob)
	if err != nil {
		return "unknown"
	}
	if cert, ok := key.(*ssh.Certificate); ok {
		key = cert.Key
	}
	return Text(key)
}

// judge says what a signature is for, and why it is refused.
func (s *session) judge(body []byte) (what string, err error) {
	var sign struct {
		Key, Data []byte
		Flags     uint32
	}
	if err := ssh.Unmarshal(body, &sign); err != nil {
		return "sign", err
	}
	key := keyText(sign.Key)
	if rest, ok := bytes.CutPrefix(sign.Data, []byte("SSHSIG")); ok {
		var object struct{ Namespace, Reserved, Algorithm, Hash string }
		switch {
		case ssh.Unmarshal(rest, &object) != nil || object.Namespace != "git":
			err = errors.New("only git's objects are signed")
		case key != s.SigningKey:
			err = errors.New("that key is not connected; run outside: paddock connect signing")
		}
		return "sign", err
	}
	const userAuthRequest = 50
	var login struct {
		ID                    []byte
		Type                  uint8
		User, Service, Method string
		Signed                bool
		Algorithm             string
		Key                   []byte
		Rest                  []byte `ssh:"rest"`
	}
	if ssh.Unmarshal(sign.Data, &login) != nil || login.Type != userAuthRequest || login.Service != "ssh-connection" {
		return "sign", errors.New("only logins and git's objects are signed")
	}
	if s.id == nil || !bytes.Equal(login.ID, s.id) {
		return "log in", errors.New("the client did not show which host it is for, as OpenSSH does from 8.9 on")
	}
	what = fmt.Sprintf("log in to %s as %.40s", s.hosts[0].Name, login.User)
	plain := login.Method == "publickey" && len(login.Rest) == 0
	bound := login.Method == "publickey-hostbound-v00@openssh.com" && bytes.Equal(login.Rest, ssh.Marshal(struct{ Key []byte }{s.hostKey}))
	if !plain && !bound || !slices.ContainsFunc(s.hosts, func(h Host) bool { return h.User == login.User && h.admits(key) }) {
		err = errors.New("that user or key is not connected")
	}
	return what, err
}

// AgentFor returns the socket of the agent that serves these hosts; with none,
// of the one that signs commits.
func (b *Broker) AgentFor(hosts []Host) string {
	if hosts = slices.Concat(hosts, b.Hosts); len(hosts) > 0 {
		return cmp.Or(hosts[0].Agent, b.Agent)
	}
	return b.Agent
}

// pass has the user's agent answer.
func (s *session) pass(request []byte) ([]byte, error) {
	if s.agent == nil {
		agent, err := new(net.Dialer).DialContext(s.ctx, "unix", s.AgentFor(s.hosts))
		if err != nil {
			return nil, errors.New("no ssh-agent is running; run outside, then start again: " + StartAgent)
		}
		s.agent = agent
		context.AfterFunc(s.ctx, func() { _ = agent.Close() })
	}
	if err := write(s.agent, request); err != nil {
		return nil, err
	}
	return read(s.agent)
}

func read(r io.Reader) ([]byte, error) {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size == 0 || size > maxMessage {
		return nil, errors.New("a message of the agent protocol is empty or too long")
	}
	message := make([]byte, size)
	_, err := io.ReadFull(r, message)
	return message, err
}

func write(w io.Writer, message []byte) error {
	_, err := w.Write(ssh.Marshal(struct{ Message []byte }{message}))
	return err
}
