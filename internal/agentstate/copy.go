package agentstate

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"paddock/internal/fsutil"
	"paddock/internal/keyfile"
	"paddock/internal/plan"
	"paddock/internal/profile"
)

// maxGrowth bounds what one run can add to a file, and so what parsing it costs.
const maxGrowth = 4 << 20

// copied is a file of which the sandbox has its own copy, in scratch space,
// where it can be saved by rename like any other.
type copied struct {
	*State
	rule   *profile.File
	format keyfile.Format
	// named is the path that the user knows; host and inside hold no link.
	named, host, inside string
	// frozen keeps every change in the sandbox.
	frozen bool
	dir    *os.Root

	// first and text are the copy as it began and as it was last merged, and
	// base is text parsed. The changes to merge are those since base.
	first, text []byte
	base        keyfile.Tree
	hostAtStart keyfile.Tree
	// merged and seen are the copy's stamps at the last merge and the last poll.
	merged, seen, hostSeen stamp
	// failure is why the last merge did not reach the host; it is tried again at the end.
	failure error
	held    map[string]bool
	// lent holds the top-level keys that came from the keyring, not from the file.
	lent keyfile.Tree
}

func (s *State) newCopy(rule *profile.File, named, inside string) *copied {
	return &copied{
		State: s, rule: rule, format: keyfile.FormatOf(named), held: map[string]bool{},
		named: named, host: fsutil.Resolve(named), inside: inside,
	}
}

// layFile plans the copy of one of the profile's files.
func (s *State) layFile(rule *profile.File) {
	named := s.opts.Profile.Path(s.opts.Env, rule.Path)
	root, inside := named, ""
	if i := slices.IndexFunc(s.places, func(p *place) bool { return fsutil.Within(named, p.path) }); i >= 0 {
		root = s.places[i].path
		inside = s.places[i].inside + named[len(root):]
	}
	access := s.accessTo(root, named)
	if access == denied || access == granted {
		return
	}
	if inside == "" {
		if inside = s.layLoneFile(rule, named); inside == "" {
			return
		}
	}
	c := s.newCopy(rule, named, inside)
	c.frozen = access == readOnly
	s.protect(c.host)
	s.copies = append(s.copies, c)
}

// layLoneFile finds room for a file that is a place of its own, as
// ~/.claude.json is. It returns "" if the sandbox needs no copy.
func (s *State) layLoneFile(rule *profile.File, named string) string {
	template, alone := s.opts.Profile.Places[rule.Path]
	if !alone {
		return ""
	}
	dir := s.follow(filepath.Dir(named))
	if !s.shown(dir) {
		if dir != s.opts.Env.Home {
			s.add(plan.Step{Op: plan.Dir, Target: dir})
		}
		return filepath.Join(dir, filepath.Base(named))
	}
	if len(s.places) == 0 {
		return ""
	}
	// The host's home shows through, so there is no scratch space beside the
	// file. The agent's variable moves it into the agent's folder, and the
	// host's must exist in order to be protected.
	if _, err := os.Lstat(named); errors.Is(err, fs.ErrNotExist) && !s.opts.DryRun {
		_ = fsutil.WriteAtomic(named, []byte("{}\n"), 0o600) // if it cannot be made, the sandbox cannot either
	}
	s.protect(filepath.Join(dir, filepath.Base(named)))
	variable, _, _ := strings.Cut(strings.TrimPrefix(template, "${"), ":-")
	p := s.places[0]
	s.Extras.Env[variable] = p.inside
	p.entries[filepath.Base(named)] = entry{}
	return filepath.Join(p.inside, filepath.Base(named))
}

func (c *copied) name() string { return filepath.Base(c.inside) }

// seed writes the copy: the host's file, under what this project's sandboxes
// keep to themselves and what the profile forces.
func (c *copied) seed() error {
	c.hostSeen = stampOf(os.Stat(c.host))
	text, err := keyfile.ReadFile(c.host)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if err == nil && !c.rule.Whole {
		text, err = c.adjust(text)
	}
	if err != nil {
		c.frozen = true
		c.opts.Warn("%s cannot be read as settings, and is left untouched: %v", c.opts.Env.Tilde(c.named), err)
	}
	c.first, c.text = text, text
	if text == nil {
		return nil
	}
	return c.write(text)
}

func (c *copied) adjust(text []byte) ([]byte, error) {
	var err error
	if c.base, err = c.format.Parse(text); err != nil {
		return text, err
	}
	if c.dropOtherProjects() {
		// Written anew: an edit that failed would leave them in.
		if text, err = json.Marshal(c.base); err != nil {
			return nil, err
		}
	}
	c.hostAtStart = c.base
	needed := slices.Concat(c.forced(), c.approvals(), c.fromKeyring())
	changes := slices.Concat(c.recall(), needed)
	if len(changes) == 0 {
		return text, nil
	}
	edited, err := c.format.Edit(text, changes)
	if err != nil {
		// The copy's layout matters to nobody, so an odd one is given up.
		plain, plainErr := c.format.Edit(nil, keyfile.Diff(nil, c.base))
		if edited, err = c.format.Edit(plain, needed); plainErr != nil || err != nil {
			return text, nil //nolint:nilerr // the agent can still read the host's text
		}
	}
	c.base, err = c.format.Parse(edited)
	return edited, err
}

func (c *copied) forced() (changes []keyfile.Change) {
	values := maps.Clone(c.rule.Force)
	if values == nil {
		values = map[string]any{}
	}
	for _, file := range c.rules.Files {
		if entry := file.Keyring; entry != nil && entry.File == c.rule.Path && usesKeyring(c.base, entry) {
			values[entry.Key] = "file"
		}
	}
	for key, value := range c.rule.InnerSandboxOff {
		_, set := c.base.Get(strings.Split(key, ".")...)
		if (set || c.rule.InnerSandboxByDefault) && !c.opts.Policy.Process.AllowNested.Value {
			values[key] = value
		}
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		changes = append(changes, keyfile.Change{Key: strings.Split(key, "."), Value: values[key]})
	}
	return changes
}

// write replaces the copy, unless the sandbox has changed it since the last merge.
func (c *copied) write(text []byte) error {
	temporary := c.name() + ".tmp-paddock"
	_ = c.dir.Remove(temporary)
	written, err := createIn(c.dir, temporary, bytes.NewReader(text), 0o600)
	if err == nil && stampOf(c.dir.Lstat(c.name())) != c.merged {
		err = errors.New("the sandbox is changing it")
	}
	if err == nil {
		err = c.dir.Rename(temporary, c.name())
	}
	if err != nil {
		_ = c.dir.Remove(temporary)
		return err
	}
	c.text, c.merged = text, written
	return nil
}

func (c *copied) poll() {
	now := stampOf(c.dir.Lstat(c.name()))
	// Half of a JSON file does not parse, but half of another kind may.
	settled := now == c.seen || c.format == keyfile.JSON && !c.rule.Whole
	c.seen = now
	switch {
	case now != c.merged && settled:
		c.merge(false)
	case now == c.merged && c.rule.Login && c.failure == nil:
		c.refresh()
	}
}

// finish merges for the last time, and says what stayed behind.
func (c *copied) finish() []Held {
	whole := !c.merge(true)
	if c.failure != nil {
		c.unsaved(c.named, c.failure)
	}
	if !whole && len(c.held) == 0 {
		return nil
	}
	held := Held{Path: c.named}
	if !whole {
		held.Keys = slices.Sorted(maps.Keys(c.held))
	}
	return []Held{held}
}

// merge carries out what has changed in the copy, and reports whether the copy
// could be judged at all.
func (c *copied) merge(last bool) bool {
	c.merged = stampOf(c.dir.Lstat(c.name()))
	text, err := readIn(c.dir, c.name())
	if errors.Is(err, fs.ErrNotExist) {
		// Before the end it may be between an unlink and a create.
		if last && c.rule.Login && c.text != nil && !c.frozen {
			c.failure = c.signOut()
		}
		return true
	}
	if err != nil || c.frozen {
		return err == nil && bytes.Equal(text, c.first)
	}
	if bytes.Equal(text, c.text) || len(bytes.TrimSpace(text)) == 0 {
		return true
	}
	if len(text) > len(c.first)+maxGrowth {
		return false
	}
	if c.rule.Whole {
		if c.failure = c.store.rewrite(c.host, func([]byte) ([]byte, error) { return text, nil }); c.failure == nil {
			c.text = text
		}
		return true
	}
	tree, err := c.format.Parse(text)
	if err != nil {
		return false
	}
	if c.failure = c.carry(keyfile.Diff(c.base, tree)); c.failure == nil {
		c.text, c.base = text, tree
	}
	return true
}

// refresh passes in a login that another run renewed, since a refresh token
// may be good for one use only.
func (c *copied) refresh() {
	now := stampOf(os.Stat(c.host))
	if now == c.hostSeen || c.frozen {
		return
	}
	text, err := keyfile.ReadFile(c.host)
	if err != nil || len(text) == 0 {
		return
	}
	tree := c.base
	if !c.rule.Whole {
		onHost, err := c.format.Parse(text)
		if err != nil {
			return
		}
		changes := slices.DeleteFunc(keyfile.Diff(c.base, onHost), func(change keyfile.Change) bool {
			_, lent := c.lent[change.Key[0]]
			return c.judge(change) != keep || lent && change.Remove
		})
		if text, err = c.format.Edit(c.text, changes); err != nil {
			return
		}
		tree, _ = c.format.Parse(text)
	}
	if bytes.Equal(text, c.text) || c.write(text) == nil {
		c.hostSeen, c.base = now, tree
	}
}
