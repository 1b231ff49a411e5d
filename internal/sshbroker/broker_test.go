package sshbroker

import (
	"crypto/ed25519"
	"crypto/rand"
	"net"
	"path/filepath"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newKey() (ed25519.PrivateKey, ssh.Signer) {
	_, private, _ := ed25519.GenerateKey(rand.Reader)
	return private, must(ssh.NewSignerFromKey(private))
}

func startAgent(t *testing.T, keys ...ed25519.PrivateKey) string {
	t.Helper()
	ring := agent.NewKeyring()
	for _, key := range keys {
		if err := ring.Add(agent.AddedKey{PrivateKey: key}); err != nil {
			t.Fatal(err)
		}
	}
	socket := filepath.Join(t.TempDir(), "a")
	listener := must(net.Listen("unix", socket))
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() { _ = agent.ServeAgent(ring, conn) }()
		}
	}()
	return socket
}

func TestBroker(t *testing.T) {
	private, user := newKey()
	otherPrivate, otherUser := newKey()
	_, host := newKey()
	_, stranger := newKey()
	_, authority := newKey()
	_, revoked := newKey()
	broker := &Broker{
		Hosts: []Host{{Name: "git.test", User: "git", Identities: []string{Text(user.PublicKey())}, Keys: []string{
			Text(host.PublicKey()), "@cert-authority " + Text(authority.PublicKey()), Text(revoked.PublicKey()), "@revoked " + Text(revoked.PublicKey()),
		}}},
		SigningKey: Text(user.PublicKey()), Agent: startAgent(t, private, otherPrivate), Report: func(string, error) {},
	}
	certified := func(name string) ssh.Signer {
		cert := &ssh.Certificate{Key: stranger.PublicKey(), CertType: ssh.HostCert, ValidPrincipals: []string{name}, ValidBefore: ssh.CertTimeInfinity}
		if err := cert.SignCert(rand.Reader, authority); err != nil {
			t.Fatal(err)
		}
		return must(ssh.NewCertSigner(cert, stranger))
	}
	bind := func(claimed, by ssh.Signer, forwarding bool) []byte {
		return ssh.Marshal(struct {
			Key, ID, Signature []byte
			Forwarding         bool
		}{claimed.PublicKey().Marshal(), []byte("session"), ssh.Marshal(must(by.Sign(rand.Reader, []byte("session")))), forwarding})
	}
	login := func(id, name string) []byte {
		return ssh.Marshal(struct {
			ID                    string
			Type                  uint8
			User, Service, Method string
			Signed                bool
			Algorithm, Key        string
		}{id, 50, name, "ssh-connection", "publickey", true, ssh.KeyAlgoED25519, "key"})
	}
	object := func(namespace string) []byte {
		return append([]byte("SSHSIG"), ssh.Marshal(struct{ Namespace, Reserved, Algorithm, Hash string }{namespace, "", "sha512", "hash"})...)
	}
	connect := func(t *testing.T) agent.ExtendedAgent {
		t.Helper()
		near, far := net.Pipe()
		t.Cleanup(func() { _ = near.Close() })
		go broker.Serve(t.Context(), far)
		return agent.NewClient(near)
	}
	bound, usual := [][]byte{bind(host, host, false)}, login("session", "git")
	for _, tt := range []struct {
		name  string
		binds [][]byte
		key   ssh.Signer
		data  []byte
		want  bool
	}{
		{"a login to the host is signed", bound, user, usual, true},
		{"so is one to a host with a certificate", [][]byte{bind(certified("git.test"), stranger, false)}, user, usual, true},
		{"a commit is signed", nil, user, object("git"), true},
		{"not a login with no binding", nil, user, usual, false},
		{"not to another host", [][]byte{bind(stranger, stranger, false)}, user, usual, false},
		{"not with another host's certificate", [][]byte{bind(certified("prod.test"), stranger, false)}, user, usual, false},
		{"not with a revoked key", [][]byte{bind(revoked, revoked, false)}, user, usual, false},
		{"not if the host did not sign", [][]byte{bind(host, stranger, false)}, user, usual, false},
		{"not for another session", bound, user, login("other", "git"), false},
		{"not as another user", bound, user, login("session", "root"), false},
		{"not with another identity", bound, otherUser, usual, false},
		{"not once forwarded", [][]byte{bind(host, host, true), bound[0]}, user, usual, false},
		{"no commit once forwarded", [][]byte{bind(host, host, true)}, user, object("git"), false},
		{"no commit by another key", nil, otherUser, object("git"), false},
		{"no other namespace", nil, user, object("file"), false},
		{"no other data", bound, user, []byte("challenge"), false},
	} {
		t.Run(tt.name, func(t *testing.T) {
			client := connect(t)
			for _, message := range tt.binds {
				_, _ = client.Extension("session-bind@openssh.com", message)
			}
			signature, err := client.Sign(tt.key.PublicKey(), tt.data)
			if (err == nil) != tt.want || err == nil && tt.key.PublicKey().Verify(tt.data, signature) != nil {
				t.Errorf("got %v, want a signature: %v", err, tt.want)
			}
		})
	}
	client := connect(t)
	if client.Add(agent.AddedKey{PrivateKey: otherPrivate}) == nil || client.RemoveAll() == nil || client.Lock([]byte("x")) == nil {
		t.Error("the agent was changed")
	}
	if keys, err := client.List(); err != nil || len(keys) != 1 {
		t.Errorf("listed %v (%v), want the one connected key", keys, err)
	}
}
