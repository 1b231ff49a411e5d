package sandbox

import (
	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/policy"
)

// decideCopied answers for a write that lands in a private copy of a protected folder.
func (s *Sandbox) decideCopied(file string) (policy.Decision, bool) {
	if !s.makesCopies() || !s.currentPlan().Read(file).Allow {
		return policy.Decision{}, false
	}
	folder, ok := s.guard.CopyFor(file, (&privateCopies{s: s}).suits)
	if !ok || !fsutil.Within(folder, s.Env.Dir) {
		return policy.Decision{}, false
	}
	return policy.Decision{Allow: true, Rule: "it goes to the sandbox's own copy of a protected folder, and reaches the host only by `paddock apply -- " +
		fault.ShellWord(folder[len(s.Env.Dir)+1:]) + "`"}, true
}
