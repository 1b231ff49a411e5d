// Package hosting connects one project to its git hosts: which login is used,
// which repositories it reaches, and which SSH hosts and signing key are served.
//
// All of that is decided when the user connects, and kept outside the project.
// A start reads only the record, so no later edit of the project can move a token.
package hosting

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/sshbroker"
	"paddock/internal/userenv"
)

const version = 1

// The services.
const (
	GitHub = "github"
	GitLab = "gitlab"
	Gitea  = "gitea"
)

// DefaultHost returns a service's own host, or "" for an unknown service.
func DefaultHost(service string) string {
	return map[string]string{GitHub: "github.com", GitLab: "gitlab.com", Gitea: "gitea.com"}[service]
}

// Record is one project's connections. It holds no credential.
type Record struct {
	Version     int          `json:"version"`
	Project     fsutil.Name  `json:"project"`
	Connections []Connection `json:"connections"`
	Signing     *Signing     `json:"signing,omitempty"`
}

// Connection is one git host.
type Connection struct {
	Service string `json:"service"`
	// Host is a name, with a port unless that is 443.
	Host string `json:"host"`
	// All lets the login do whatever it can.
	All bool `json:"all"`
	// Repositories are in lower case, as "owner/name". Named are those of them
	// that the user asked for, which outlast a change of remotes.
	Repositories []string `json:"repositories"`
	Named        []string `json:"named,omitempty"`
	// Login is nil where only SSH is used.
	Login *Login           `json:"login,omitempty"`
	SSH   []sshbroker.Host `json:"ssh,omitempty"`
}

// Signing is how the project's commits are signed.
type Signing struct {
	// Format is "ssh", "openpgp", or "off" for unsigned commits.
	Format string `json:"format"`
	// Key is an SSH public key, or what gpg knows the key by.
	Key string `json:"key,omitempty"`
	// Asked is set if the user chose this by itself, not along with a host.
	Asked bool `json:"asked,omitempty"`
	// Program is the user's gpg.program.
	Program string `json:"program,omitempty"`
}

// File is where a project's record is kept.
func File(env userenv.Env, project string) string {
	return filepath.Join(env.ConfigDir(), "connections", fsutil.Key(project)+".json")
}

// Load returns a project's record, which is empty if it was never connected.
func Load(env userenv.Env, project string) (*Record, error) {
	file := File(env, project)
	record := &Record{Version: version, Project: fsutil.Name(project), Connections: []Connection{}}
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return record, nil
	}
	if err == nil {
		err = json.Unmarshal(data, record)
	}
	if record.Version > version {
		return nil, fault.New(env.Tilde(file)+" was written by a newer paddock", "upgrade paddock, or run `paddock connect --undo` and connect again")
	}
	for _, c := range record.Connections {
		if host, bad := CleanHost(c.Host); err == nil && (bad != nil || host != c.Host || DefaultHost(c.Service) == "") {
			err = fmt.Errorf("%q at %q is not a git host", c.Service, c.Host)
		}
	}
	if err != nil {
		return nil, fault.Wrap(err, "cannot read this project's connections in "+env.Tilde(file), "run `paddock connect --undo`, and connect again")
	}
	return record, nil
}

// Update changes a project's record under a lock. An empty one is removed.
func Update(env userenv.Env, project string, change func(*Record) error) (*Record, error) {
	file := File(env, project)
	lock, err := fsutil.Lock(filepath.Join(env.StateDir(), "connections.lock"))
	if err != nil {
		return nil, fault.Wrap(err, "cannot lock the connections", "check that "+env.Tilde(env.StateDir())+" can be written")
	}
	defer func() { _ = lock.Close() }()
	record, err := Load(env, project)
	if err == nil {
		err = change(record)
	}
	if err != nil {
		return nil, err
	}
	if len(record.Connections) == 0 && record.Signing == nil {
		return record, Forget(env, project)
	}
	data, err := json.MarshalIndent(record, "", "  ")
	if err == nil {
		err = fsutil.WriteAtomic(file, append(data, '\n'), 0o600)
	}
	if err != nil {
		return nil, fault.Wrap(err, "cannot save "+env.Tilde(file), "check its folder's permissions and the free space")
	}
	return record, nil
}

// Forget removes a project's record, even one that cannot be read.
func Forget(env userenv.Env, project string) error {
	if err := os.Remove(File(env, project)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fault.Wrap(err, "cannot remove this project's connections", "check the folder's permissions")
	}
	return nil
}

// CleanHost returns a host as a Connection keeps it.
func CleanHost(text string) (string, error) {
	host := strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(text), "https://"), "/")
	name, port, hasPort := strings.Cut(host, ":")
	if number, err := strconv.ParseUint(port, 10, 16); !isWord(name) || hasPort && (err != nil || number == 0) {
		return "", fault.New(fmt.Sprintf("%q is not a host that serves https", text), "write it as git.example.com or git.example.com:3000")
	}
	return strings.TrimSuffix(host, ":443"), nil
}

// isWord admits what is safe as an argument, in a path and in a configuration file.
func isWord(text string) bool {
	return strings.Trim(text, ".") != "" && text[0] != '-' &&
		strings.Trim(strings.ToLower(text), "abcdefghijklmnopqrstuvwxyz0123456789._-") == ""
}

func (c *Connection) name() string {
	name, _, _ := strings.Cut(c.Host, ":")
	return name
}

// hasAPIHost reports whether the API has a name of its own, not a path.
func (c *Connection) hasAPIHost() bool {
	return c.Service == GitHub && (c.Host == "github.com" || strings.HasSuffix(c.Host, ".ghe.com"))
}

// WebHosts lists where the login may be sent, each with its port.
func (c *Connection) WebHosts() []string {
	switch {
	case c.hasAPIHost():
		return []string{c.Host + ":443", "api." + c.Host + ":443", "uploads." + c.Host + ":443"}
	case c.name() == c.Host:
		return []string{c.Host + ":443"}
	}
	return []string{c.Host}
}

// Command is what connects this host again.
func (c *Connection) Command() string {
	if c.Host == DefaultHost(c.Service) {
		return "paddock connect " + c.Service
	}
	return "paddock connect " + c.Service + " --host " + c.Host
}

// Hosts lists all that the connections must reach.
func (r *Record) Hosts() (hosts []string) {
	for _, c := range r.Connections {
		hosts = append(hosts, c.WebHosts()...)
		for _, host := range c.SSH {
			hosts = append(hosts, net.JoinHostPort(host.Name, strconv.Itoa(host.Port)))
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}
