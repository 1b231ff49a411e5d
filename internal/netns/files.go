package netns

import (
	"bytes"
	"slices"
	"strings"
)

// Hosts returns the sandbox's /etc/hosts. The host's own is not shown: a name
// in it would reach the gateway as a bare address. The gateway's resolver reads it.
func Hosts(hostname string) []byte {
	hosts := "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n"
	if hostname != "" && hostname != "localhost" {
		hosts += "127.0.0.1 " + hostname + "\n"
	}
	return []byte(hosts)
}

// NameSwitch returns the host's /etc/nsswitch.conf with names looked up in the
// hosts file and in DNS alone, since the daemons behind other sources are
// absent inside. It returns nil if that is what the file says already.
func NameSwitch(conf []byte) []byte {
	wanted := []string{"files", "dns"}
	var out []byte
	changed := false
	for line := range bytes.Lines(conf) {
		database, sources, _ := strings.Cut(string(line), ":")
		if strings.TrimSpace(database) == "hosts" && !slices.Equal(strings.Fields(sources), wanted) {
			line, changed = []byte("hosts: "+strings.Join(wanted, " ")+"\n"), true
		}
		out = append(out, line...)
	}
	if !changed {
		return nil
	}
	return out
}
