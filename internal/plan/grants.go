package plan

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"paddock/internal/fsutil"
	"paddock/internal/policy"
)

// Planted returns the link, if any, that leads n out of one of the folders that
// a sandbox can write to. An earlier sandbox may have made it.
func Planted(n Node, writable []string) (Hop, bool) {
	for _, hop := range n.Via {
		var inside, stays bool
		for _, dir := range writable {
			if hop.Path != dir && fsutil.Within(hop.Path, dir) {
				inside, stays = true, stays || fsutil.Within(n.Path, dir)
			}
		}
		if inside && !stays {
			return hop, true
		}
	}
	return Hop{}, false
}

// Writable lists the folders in which a sandbox with this policy can make links.
func Writable(p *policy.Policy, f *Facts) []string {
	dirs := []string{f.Project}
	for _, r := range p.Filesystem.AllowWrite {
		if !r.Glob {
			dirs = append(dirs, f.node(r.Path).Path)
		}
		for _, n := range f.Globs[r.Path].Nodes {
			dirs = append(dirs, n.Path)
		}
	}
	return dirs
}

// addGrants adds the policy's allow lists.
func (m *maker) addGrants() {
	files := m.policy.Filesystem
	m.tainted = Writable(m.policy, m.facts)
	m.addGranted("filesystem.allowRead", files.AllowRead, rule{effect: shows})
	m.addGranted("filesystem.allowWrite", files.AllowWrite, rule{effect: writes})
	m.addGranted("filesystem.allowDevices", files.AllowDevices, rule{effect: writes, device: true})
	for _, n := range m.addGranted("network.allowUnixSockets", m.policy.Network.AllowUnixSockets, rule{effect: shows, socket: true}) {
		m.Confinement.Sockets = append(m.Confinement.Sockets, n.Path)
	}
}

func (m *maker) addGranted(key string, list []policy.PathRule, template rule) (granted []Node) {
	for _, entry := range list {
		r := template
		r.source, r.text, r.origin = fromPolicy, fmt.Sprintf("%s %q", key, entry.Text), entry.Origin
		r.guess = guessKind(entry)
		var nodes []Node
		nodes, r.glob = m.nodes(entry)
		if len(nodes) == 0 && r.effect == writes {
			m.notef("%s matches nothing, and a glob grants only what exists at the start; name the folder instead", r.text)
		}
		for _, r.Node = range nodes {
			if m.admit(&r) {
				m.grant(r)
				if r.Kind != Missing {
					granted = append(granted, r.Node)
				}
			}
		}
	}
	return granted
}

// guessKind tells a file from a folder by its name alone.
func guessKind(entry policy.PathRule) Kind {
	name := strings.TrimPrefix(path.Base(entry.Path), ".")
	extension := path.Ext(name)
	switch {
	case strings.HasSuffix(entry.Text, "/") || strings.HasSuffix(entry.Text, "/**"):
		return Folder
	case extension != "" && extension != ".d" && strings.Trim(extension, ".0123456789") != "":
		return Regular
	case name != path.Base(entry.Path) && (strings.HasSuffix(name, "rc") || strings.HasSuffix(name, "history")):
		return Regular
	}
	return Folder
}

// admit reports whether a grant can stand, and says why if it cannot.
func (m *maker) admit(r *rule) bool {
	inDev := fsutil.Within(r.Path, "/dev")
	refuse := func(cause, remedy string) { m.fail(fmt.Sprintf("%s (%s) %s", r.text, r.origin, cause), remedy) }
	switch _, planted := m.taintedHop(r.Node); {
	case planted:
		// Even within the project, a link could lead into a denied folder.
		m.unfollowed = append(m.unfollowed, *r)
	case (r.device || r.socket) && r.Kind == Missing:
		m.notef("%s does not exist, and stays out of reach if it appears", r.text)
	case r.device && r.Kind != Device && (r.Kind != Folder || !inDev || r.Path == "/dev"):
		refuse("is not a device", "name a device node, or a folder of them such as /dev/dri")
	case r.socket && r.Kind != Socket && r.Kind != Folder:
		if r.glob == nil {
			refuse("is not a socket", "name a Unix socket, or a folder of them")
		}
	case r.device:
		return true
	case r.Kind == Device || fsutil.Within(r.Path, "/proc") || r.Path == "/dev" || r.Path == "/run" || (inDev && r.Kind == Missing):
		switch {
		case r.glob != nil || m.facts.Bare || slices.Contains(harmlessDevices, r.Name):
		case r.Kind == Device || inDev:
			refuse("names a device", `list it under "filesystem.allowDevices"`)
		default:
			m.notef("%s has no effect: the sandbox has its own /proc and /run; in /run, name a folder", r.text)
		}
	default:
		return true
	}
	return false
}

// taintedHop returns the first link on the way to n that a sandbox could have made.
func (m *maker) taintedHop(n Node) (Hop, bool) { return Planted(Node{Via: n.Via}, m.tainted) }

// noteUnfollowed names the dropped grants that would have made a difference.
func (m *maker) noteUnfollowed() {
	for _, r := range m.unfollowed {
		if s := m.state(r.Path); s.view != host || r.socket || (r.effect == writes && !s.write) {
			hop, _ := m.taintedHop(r.Node)
			m.notef("%s is not followed to %s: a sandbox could have made the link %s; name the target itself if you mean it",
				r.text, m.tilde(r.Path), m.tilde(hop.Path))
		}
	}
}
