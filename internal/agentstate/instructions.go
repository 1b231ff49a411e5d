package agentstate

import (
	"os"
	"path/filepath"
	"slices"

	"paddock/internal/fsutil"
	"paddock/internal/keyfile"
)

// note is paid for in every request, so it is short.
const note = `
# Sandbox

You are running in a paddock sandbox. Most files outside the project, most hosts and the user's credentials are out of reach
on purpose, and a token that you see may be a stand-in that works only where it is meant to. When something is missing or
refused, run ` + "`paddock why host NAME` or `paddock why read|write|exec PATH`" + `. Tell the user what you need and the
command that it names, which only they can run. Do not work round a refusal.
`

// layInstructions adds the note to the sandbox's copy of the user's instructions.
// A flag would not reach an agent that a script or another agent starts.
func (s *State) layInstructions(p *place) {
	names := p.listed(s.rules.Instructions)
	if len(names) == 0 {
		return
	}
	rel := names[len(names)-1]
	if at := slices.IndexFunc(names, func(name string) bool {
		info, err := os.Stat(filepath.Join(p.host, name))
		return err == nil && info.Size() > 0
	}); at >= 0 {
		rel = names[at]
	}
	named := filepath.Join(p.host, rel)
	host := fsutil.Resolve(named)
	if access := s.accessTo(p.path, filepath.Join(p.path, rel)); access == denied || access == granted {
		return
	}
	if host != named {
		if !fsutil.Within(host, p.host) && (s.secret(host, p.host) || s.accessTo(host, host) == denied) {
			return // layEntry says why it is left out
		}
		s.protect(host)
	}
	p.entries[rel] = entry{source: host, note: note}
}

// withNote returns what the sandbox was given.
func (e entry) withNote() []byte {
	text, _ := keyfile.ReadFile(e.source) // the agent could not have read it either
	return append(text, e.note...)
}
