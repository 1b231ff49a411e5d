package hosting

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/sshbroker"
)

// sshSettings has ssh itself say what a remote's host means, Include and Match applied.
func (m Machine) sshSettings(ctx context.Context, r remote) (string, error) {
	config := filepath.Join(m.Env.Home, ".ssh/config")
	// ssh passes over a file that it cannot open.
	text, err := readOwn(config)
	if err != nil {
		return "", fault.Wrap(err, m.Env.Tilde(config)+" cannot be read, so nothing is connected", "make it a file that you can read")
	}
	args := []string{"-G"}
	if account, err := user.LookupId(strconv.Itoa(m.Env.UID)); text != nil && (err != nil || fsutil.Resolve(account.HomeDir) != m.Env.Home) {
		args = append(args, "-F", config) // ssh goes by the account's home, not by HOME
	}
	if r.user != "" {
		args = append(args, "-l", r.user)
	}
	if r.port != "" {
		args = append(args, "-p", r.port)
	}
	settings, err := m.run(ctx, "", nil, "ssh", append(args, "--", r.host)...)
	if err != nil {
		return "", fault.Wrap(err, "ssh cannot read its configuration, so nothing is connected", "mend what `ssh -G "+r.host+"` complains of")
	}
	return settings, nil
}

func (m Machine) sshHost(ctx context.Context, alias, settings string) (host sshbroker.Host, notes []string, err error) {
	host = sshbroker.Host{Alias: alias, Name: strings.ToLower(field(settings, "hostname ")), User: field(settings, "user ")}
	host.Port, _ = strconv.Atoi(field(settings, "port "))
	if !isWord(host.Name) && net.ParseIP(host.Name) == nil || !isWord(host.User) || host.Port == 0 {
		return host, nil, fault.New("ssh's settings for "+alias+" have an odd HostName, User or Port", "see `ssh -G "+alias+"`")
	}
	if field(settings, "proxyjump ")+field(settings, "proxycommand ") != "" {
		notes = append(notes, fmt.Sprintf("ProxyJump and ProxyCommand do not carry in, so %s must be reachable directly", host.Name))
	}
	if agent := m.expand(field(settings, "identityagent ")); filepath.IsAbs(agent) {
		host.Agent = agent
	}
	if field(settings, "identitiesonly ") == "yes" {
		for _, file := range fields(settings, "identityfile ") {
			if key := m.publicKey(file); key != "" {
				host.Identities = append(host.Identities, key)
			}
		}
		if host.Identities == nil {
			return host, nil, fault.New("no IdentityFile of "+alias+" has its public half beside it", "make one with `ssh-keygen -y -f KEY > KEY.pub`")
		}
	}
	host.Keys, err = m.hostKeys(ctx, host, settings)
	return host, notes, err
}

// hostKeys returns what the user's known_hosts files say of a host, without the names.
func (m Machine) hostKeys(ctx context.Context, host sshbroker.Host, settings string) (keys []string, err error) {
	name := host.Name
	if host.Port != 22 {
		name = fmt.Sprintf("[%s]:%d", name, host.Port)
	}
	name = cmp.Or(field(settings, "hostkeyalias "), name)
	files := strings.Fields(field(settings, "userknownhostsfile ") + " " + field(settings, "globalknownhostsfile "))
	for _, file := range append(files, "~/.ssh/known_hosts") {
		if file = m.expand(file); !filepath.IsAbs(file) || file == os.DevNull || m.Writable(fsutil.Resolve(file)) {
			continue
		}
		text, err := readOwn(file)
		if err != nil && fsutil.Within(file, m.Env.Home) {
			return nil, fault.Wrap(err, m.Env.Tilde(file)+" cannot be read, so nothing is connected", "make it a file that you can read")
		}
		if text == nil {
			continue
		}
		// It knows hashed names and patterns, and fails where it finds none.
		found, _ := m.run(ctx, "", nil, "ssh-keygen", "-F", name, "-f", file)
		for line := range strings.Lines(found) {
			if marker, _, key, _, _, err := ssh.ParseKnownHosts([]byte(line)); err == nil {
				if marker != "" {
					marker = "@" + marker + " "
				}
				keys = append(keys, marker+sshbroker.Text(key))
			}
		}
	}
	if keys == nil {
		return nil, fault.New(name+" is not in your known_hosts", "run `git fetch` outside once and check the host's key; then connect again")
	}
	slices.Sort(keys)
	return slices.Compact(keys), nil
}

func (m Machine) expand(file string) string {
	for _, home := range []string{"~/", "%d/"} {
		if rest, ok := strings.CutPrefix(file, home); ok {
			return filepath.Join(m.Env.Home, rest)
		}
	}
	return file
}

// publicKey returns the public key that is written out in text, or is in or
// beside the file that it names; or "".
func (m Machine) publicKey(text string) string {
	candidates := [][]byte{[]byte(strings.TrimPrefix(text, "key::"))}
	for _, file := range []string{m.expand(text) + ".pub", m.expand(text)} {
		if filepath.IsAbs(file) {
			data, _ := readOwn(file)
			candidates = append(candidates, data)
		}
	}
	for _, data := range candidates {
		if key, _, _, _, err := ssh.ParseAuthorizedKey(data); err == nil {
			return sshbroker.Text(key)
		}
	}
	return ""
}

// Broker returns the broker that a record calls for, or nil. Agent is the user's SSH_AUTH_SOCK.
func (r *Record) Broker(agent string) *sshbroker.Broker {
	broker := &sshbroker.Broker{Agent: agent}
	for _, c := range r.Connections {
		broker.Hosts = append(broker.Hosts, c.SSH...)
	}
	if r.Signing != nil && r.Signing.Format == "ssh" {
		broker.SigningKey = r.Signing.Key
	} else if broker.Hosts == nil {
		return nil
	}
	return broker
}

// CheckAgent says what the user's ssh-agent lacks for a record, or "". Outside, ssh
// and git may be reading key files, which no sandbox can.
func (m Machine) CheckAgent(ctx context.Context, r *Record) string {
	broker := r.Broker(m.Env.Get("SSH_AUTH_SOCK"))
	if broker == nil {
		return ""
	}
	held, err := m.run(ctx, "", []string{"SSH_AUTH_SOCK=" + broker.AgentFor(nil)}, "ssh-add", "-L")
	switch {
	case err != nil:
		return "no ssh-agent holds a key of yours; before a sandbox starts, run: " + sshbroker.StartAgent
	case !strings.Contains(held, broker.SigningKey):
		return "your ssh-agent lacks the signing key; add it with ssh-add"
	}
	return ""
}
