package plan

import (
	"iter"
	"path"
	"slices"
	"strings"

	"paddock/internal/fsutil"
	"paddock/internal/policy"
)

// effect is what a rule does to a path and all below it.
type effect uint8

const (
	shows    effect = iota + 1 // the host's files can be read
	writes                     // and written
	replaces                   // something other than the host's files is there
	hides
	protects
	stopsExec
	admitsExec
)

// source is whose word a rule is. Among rules for one path, a later source wins.
type source uint8

const (
	fromSystem  source = iota // system folders and toolchains
	fromScratch               // home and the temporary folders
	fromProject               // the project, and the extras' steps
	fromBuiltin               // protections that yield to a rule that names them
	fromPolicy                // the user
	fromSandbox               // what no rule changes
)

// rule is one effect on one path that is free of links.
type rule struct {
	Node
	effect effect
	source source
	// text says what the rule is, and origin where it was written.
	text   string
	origin policy.Origin
	// glob is the pattern, if the path is only one of its matches.
	glob *glob
	// device and socket mark a grant of those, and tool a toolchain's folder.
	device, socket, tool bool
	// guess is what a granted path that is missing seems meant to be.
	guess Kind
	// mount is the step that puts something else at a replaced path.
	mount *Step
}

// glob is a pattern that starts from a folder free of links.
type glob struct {
	policy.PathRule
	base string
}

// view is what the sandbox has at a path.
type view uint8

const (
	absent  view = iota // nothing, on the read-only root
	scratch             // the sandbox's own space, in memory
	foreign             // some other mount
	host
	hidden
)

// state is what the rules make of one path.
type state struct {
	view                  view
	write, noExec, device bool
	// reader decided the view, and writer whether it can be written.
	reader, writer *rule
}

// rules is the one account of a sandbox's files. Mounts and answers both come from it.
type rules struct {
	home   string
	byPath map[string][]*rule
	// patterns are the deny globs, which also cover what does not exist yet.
	patterns []*rule
	// onlyListed is set by allowExec: nothing writable may then be run.
	onlyListed bool
}

func (rs *rules) add(r rule) { rs.byPath[r.Path] = append(rs.byPath[r.Path], &r) }

// prefixes yields "/" and each longer part of file, up to file itself.
func prefixes(file string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if !yield("/") {
			return
		}
		for i := 2; i <= len(file); i++ {
			if (i == len(file) || file[i] == '/') && !yield(file[:i]) {
				return
			}
		}
	}
}

// over returns the rules that cover file, shortest path first.
func (rs *rules) over(file string, withPatterns bool) []*rule {
	var found []*rule
	for prefix := range prefixes(file) {
		found = append(found, rs.byPath[prefix]...)
		for _, r := range rs.patterns {
			if withPatterns && r.glob.matches(prefix) {
				match := *r
				match.Path = prefix
				found = append(found, &match)
			}
		}
	}
	return found
}

// judge works out the state of a path from the rules over it.
func (rs *rules) judge(over []*rule) state {
	var s state
	var listed bool
	for _, r := range over {
		switch r.effect {
		case shows, writes, replaces:
			if !overruled(r, over, rs.home) && (s.reader == nil || outranks(r, s.reader)) {
				s.reader = r
			}
		case hides:
			if !lifted(r, over, shows, writes) && (s.reader == nil || outranks(r, s.reader)) {
				s.reader = r
			}
		case stopsExec:
			s.noExec = true
		case admitsExec:
			listed = true
		case protects:
		}
	}
	switch r := s.reader; {
	case r == nil:
		return state{}
	case r.effect == hides:
		return state{view: hidden, reader: r, writer: r}
	case r.effect == replaces && r.mount.Op == Scratch:
		s.view, s.write, s.writer = scratch, true, r
	case r.effect == replaces:
		s.view, s.write, s.writer = foreign, !r.mount.ReadOnly, r
	default:
		s.view = host
		s.writer, s.device = writerOf(over, rs.home)
		s.write = s.writer != nil
	}
	for _, r := range over {
		if r.effect == protects && s.view != scratch && !lifted(r, over, writes) {
			s.write, s.writer = false, r
		}
	}
	s.noExec = (s.noExec && !listed) || (s.write && rs.onlyListed)
	return s
}

// outranks reports whether r decides a read rather than best, whose path is no longer.
func outranks(r, best *rule) bool {
	switch {
	case len(r.Path) > len(best.Path):
		return true
	case r.source != best.source:
		return r.source > best.source
	}
	return r.effect == hides || r.effect == replaces
}

// writerOf returns the rule that makes a shown path writable. A grant stops at
// whatever hides or replaces a folder below it.
func writerOf(over []*rule, home string) (writer *rule, device bool) {
	for _, r := range over {
		device = device || r.device
		if r.effect != writes || overruled(r, over, home) {
			continue
		}
		cut := slices.ContainsFunc(over, func(o *rule) bool {
			stops := o.effect == replaces || (o.effect == hides && !lifted(o, over, shows, writes))
			return stops && len(o.Path) >= len(r.Path) && outranks(o, r)
		})
		if !cut {
			writer = r
		}
	}
	return writer, device
}

// overruled reports whether a grant is void in spite of its longer path.
func overruled(grant *rule, over []*rule, home string) bool {
	if grant.effect == replaces {
		return false
	}
	return slices.ContainsFunc(over, func(deny *rule) bool {
		if deny.effect != hides || len(deny.Path) > len(grant.Path) {
			return false
		}
		// To deny home is to ask for the default, in which the project and the
		// toolchains are all that is left of it.
		wholeHome := fsutil.Within(home, deny.Path) && grant.source < fromPolicy
		switch deny.source {
		case fromSandbox:
			return true
		case fromPolicy:
			system := deny.origin.Layer == policy.LayerSystem && grant.origin.Layer != policy.LayerSystem
			return !wholeHome && (system || grant.tool)
		case fromBuiltin:
			if grant.tool {
				return deny.text == credentialRule && !lifted(deny, over, shows, writes)
			}
			return !grant.names(deny.Path)
		default:
			return false
		}
	})
}

// lifted reports whether the user has named a built-in protection in a grant.
// A grant of a part of it lifts it for that part, by its longer path.
func lifted(protection *rule, over []*rule, by ...effect) bool {
	return protection.source == fromBuiltin && slices.ContainsFunc(over, func(r *rule) bool {
		reaches := r.Path == protection.Path || (protection.effect == protects && len(r.Path) > len(protection.Path))
		return reaches && r.source == fromPolicy && slices.Contains(by, r.effect) && r.names(protection.Path)
	})
}

// names reports whether a grant that reaches file was meant to: "**/.env*" is,
// and "~/.*" is not.
func (r *rule) names(file string) bool {
	if r.socket && r.Kind == Folder {
		return false // the files beside the sockets were not asked for
	}
	if r.glob == nil || fsutil.Within(r.glob.base, file) {
		return true
	}
	const telling = 4
	for segment := range strings.SplitSeq(r.glob.Path, "/") {
		stem := segment
		if i := strings.IndexAny(segment, "*?[{"); i >= 0 {
			stem = segment[:i]
		}
		if len(stem) >= telling && strings.HasPrefix(path.Base(file), stem) {
			return true
		}
	}
	return false
}
