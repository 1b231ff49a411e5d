package sshbroker

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

// StartAgent is what gives a user an ssh-agent with their keys.
const StartAgent = `eval "$(ssh-agent)" && ssh-add`

// Host is a server that the sandbox may log in to.
type Host struct {
	// Alias is what the project's remote calls it.
	Alias string `json:"alias"`
	Name  string `json:"name"`
	Port  int    `json:"port"`
	User  string `json:"user"`
	// Keys are its lines of known_hosts, without their names.
	Keys []string `json:"keys"`
	// Identities, if any, are the only public keys that may log in.
	Identities []string `json:"identities,omitempty"`
	// Agent is the socket of its IdentityAgent.
	Agent string `json:"agent,omitempty"`
}

// Text returns a public key as this package keeps it.
func Text(key ssh.PublicKey) string { return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))) }

// SameLogin reports whether both stand for one user at one alias and port.
func (h *Host) SameLogin(other Host) bool {
	return h.Alias == other.Alias && h.Port == other.Port && h.User == other.User
}

// has reports whether key is one that the host is known by.
func (h *Host) has(key ssh.PublicKey) bool {
	marked := func(marker string, key ssh.PublicKey) bool { return slices.Contains(h.Keys, marker+Text(key)) }
	cert, ok := key.(*ssh.Certificate)
	if !ok {
		return marked("", key) && !marked("@revoked ", key)
	}
	if marked("@revoked ", cert) || marked("@revoked ", cert.Key) || marked("@revoked ", cert.SignatureKey) {
		return false
	}
	return marked("", cert.Key) ||
		marked("@cert-authority ", cert.SignatureKey) && cert.CertType == ssh.HostCert && new(ssh.CertChecker).CheckCert(h.Name, cert) == nil
}

// Files returns, by name, the files in dir with which ssh finds these hosts and the
// broker's socket. The one called "config" goes before any other settings.
func Files(hosts []Host, dir, socket string) map[string][]byte {
	files := map[string][]byte{}
	for i, h := range hosts {
		known := fmt.Sprintf("known_hosts-%d", i)
		for _, key := range h.Keys {
			marker := ""
			if strings.HasPrefix(key, "@") {
				marker, key, _ = strings.Cut(key, " ")
				marker += " "
			}
			files[known] = fmt.Appendf(files[known], "%s%s %s\n", marker, h.Name, key)
		}
		// Two remotes may name one host with different ports, and so have other keys.
		var all []string
		for j, other := range hosts {
			if other.Alias == h.Alias {
				all = append(all, fmt.Sprintf("%s/known_hosts-%d", dir, j))
			}
		}
		config := fmt.Appendf(files["config"], "Host %s\n\tHostName %s\n\tPort %d\n\tUser %s\n\tHostKeyAlias %[2]s\n"+
			"\tGlobalKnownHostsFile %[5]s\n\tStrictHostKeyChecking yes\n\tUpdateHostKeys no\n\tIdentityAgent %[6]s\n",
			h.Alias, h.Name, h.Port, h.User, strings.Join(all, " "), socket)
		for j, key := range h.Identities {
			name := fmt.Sprintf("id-%d-%d.pub", i, j)
			files[name] = []byte(key + "\n")
			config = fmt.Appendf(config, "\tIdentitiesOnly yes\n\tIdentityFile %s/%s\n", dir, name)
		}
		files["config"] = config
	}
	files["config"] = append(files["config"], "Host *\n"...)
	return files
}
