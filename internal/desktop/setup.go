package desktop

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"paddock/internal/claudebox"
	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/keyfile"
	"paddock/internal/profile"
	"paddock/internal/userenv"
)

// Action is what became of a file.
type Action string

// The actions.
const (
	Created  Action = "created"
	Edited   Action = "edited"
	Removed  Action = "removed"
	Restored Action = "restored"
	// Skipped is a file that was left untouched, and needs the user.
	Skipped Action = "skipped"
)

// Change is one line of a Report.
type Change struct {
	Path   string `json:"path"`
	Action Action `json:"action"`
	Detail string `json:"detail,omitempty"`
	Fix    string `json:"fix,omitempty"`
}

// Report is what Setup or Undo did.
type Report struct {
	Agents  []string `json:"agents"`
	Changes []Change `json:"changes"`
}

// Options is what the user asked of Setup.
type Options struct {
	// SkipClaude leaves Claude Code's settings alone.
	SkipClaude bool
	Claude     claudebox.Options
}

// session is one run of Setup or Undo.
type session struct {
	env    userenv.Env
	record *record
	Report
}

// run does work with the record loaded, and no other setup running.
func run(env userenv.Env, work func(*session) error) (Report, error) {
	s := &session{env: env, Report: Report{Agents: []string{}, Changes: []Change{}}}
	if Confined(env) {
		return s.Report, fault.New("setup cannot run inside a sandbox", "run it in a terminal of your own")
	}
	// Home is the lock, since a lock file would be one more thing to leave behind.
	home, err := os.Open(env.Home)
	if err != nil {
		return s.Report, fault.Wrap(err, "cannot open the home folder", "set HOME to a folder that exists")
	}
	defer home.Close()
	_ = unix.Flock(int(home.Fd()), unix.LOCK_EX) // NFS cannot lock a folder; each edit is still atomic
	if s.record, err = loadRecord(env); err != nil {
		return s.Report, err
	}
	err = work(s)
	return s.Report, err
}

// Setup makes shims for the installed agents, and puts them first on PATH. It
// also sets up Claude Code's own sandbox.
func Setup(env userenv.Env, options Options) (Report, error) {
	return run(env, func(s *session) error {
		if strings.ContainsAny(env.ShimDir(), ":\n") {
			return fault.New(env.ShimDir()+" cannot be put on PATH, as its name has a colon or a line break", "set XDG_DATA_HOME to another folder")
		}
		agents := installedAgents(env)
		if err := s.writeShims(agents); err != nil {
			return fault.Wrap(err, "cannot write the shims", "make "+env.Tilde(env.ShimDir())+" writable")
		}
		for _, sh := range shells {
			if sh.inUse(env) {
				s.setUpShell(sh)
			}
		}
		// An editor may bring its own Claude Code, which is not on PATH.
		if path := claudebox.SettingsPath(env); !options.SkipClaude && (slices.Contains(s.Agents, "claude") || exists(filepath.Dir(path))) {
			s.skipOn(s.fillSettings(path, options.Claude), path, "mend it and run `paddock setup` again; the shim works without it")
		}
		return nil
	})
}

func (s *session) note(path string, action Action, detail string) {
	s.Changes = append(s.Changes, Change{Path: path, Action: action, Detail: detail})
}

func (s *session) skipOn(err error, path, fix string) {
	if err != nil {
		s.Changes = append(s.Changes, Change{Path: path, Action: Skipped, Detail: err.Error(), Fix: fix})
	}
}

func (s *session) writeShims(agents []*profile.Profile) error {
	binary, err := StableBinary(s.env)
	if err != nil {
		return err
	}
	// A shim outlives its agent, so that installing that again is not a way round it.
	names := append(shimNames(s.env), Unsandboxed)
	for _, agent := range agents {
		s.Agents = append(s.Agents, agent.Name)
		names = append(names, agent.Commands...)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		path, text := filepath.Join(s.env.ShimDir(), name), shimText(binary, name)
		old, err := os.ReadFile(path)
		if bytes.Equal(old, text) {
			continue
		}
		action := Edited
		if err != nil {
			action = Created
		}
		// Writing through a link here could overwrite the agent itself.
		if info, err := os.Lstat(path); err == nil && (!info.Mode().IsRegular() || !isShim(path)) {
			s.skipOn(errors.New("it is not a shim of paddock's"), path, "move it away and run `paddock setup` again")
			continue
		}
		s.record.noteDirs(path)
		if err := errors.Join(s.record.save(s.env), fsutil.WriteAtomic(path, text, 0o755)); err != nil {
			return err
		}
		s.note(path, action, "shim")
	}
	return nil
}

// shimNames lists the shims that there are.
func shimNames(env userenv.Env) []string {
	entries, _ := os.ReadDir(env.ShimDir()) // no folder, no shims
	var names []string
	for _, entry := range entries {
		if entry.Type().IsRegular() && isShim(filepath.Join(env.ShimDir(), entry.Name())) {
			names = append(names, entry.Name())
		}
	}
	return names
}

func (s *session) setUpShell(sh shell) {
	for _, path := range sh.files(s.env) {
		err := s.addBlock(sh, path)
		if errors.Is(err, errReadOnly) && sh.spare != nil && s.addBlock(sh, sh.spare(s.env)) == nil {
			continue
		}
		s.skipOn(err, path, "add this as its last line: "+sh.putFirst(s.env.ShimDir()))
	}
}

func (s *session) addBlock(sh shell, path string) error {
	text, err := readIfAny(path)
	if err != nil {
		return err
	}
	before, after, found, err := cutBlock(string(text))
	if err != nil {
		return err
	}
	block := sh.block(s.env)
	if found && string(text) == before+block+after && !mayChangePath(after) {
		return nil
	}
	// The user has put the line there, as a file that is read-only asks them to.
	if !found && strings.Contains(before, sh.putFirst(s.env.ShimDir())) {
		return nil
	}
	if err := errors.Join(writable(path), sh.parses(s.env, text)); err != nil {
		return err
	}
	entry, rest := s.record.of(path), before
	if found {
		rest = entry.without(before, after)
	}
	entry.Gap = gapAfter(rest)
	return s.write(path, []byte(rest+entry.Gap+block), "puts the shims first on PATH")
}

// gapAfter returns what sets a block off from text by one empty line. That also
// ends a last line which a backslash would continue.
func gapAfter(text string) string {
	switch {
	case text == "":
		return ""
	case strings.HasSuffix(text, "\n"):
		return "\n"
	}
	return "\n\n"
}

// without joins what lies around a block, less the gap that was put before it.
func (e *edit) without(before, after string) string {
	rest := strings.TrimSuffix(before, e.Gap)
	if rest != "" && after != "" && !strings.HasSuffix(rest, "\n") {
		rest += "\n"
	}
	return rest + after
}

func (s *session) fillSettings(path string, modes claudebox.Options) error {
	text, err := readIfAny(path)
	if err != nil {
		return err
	}
	// Fill overwrites nothing, so a new mode needs setup's own values taken out first.
	before, earlier := text, s.record.Files[path]
	afresh := earlier != nil && modes != claudebox.Options{}
	if afresh {
		if before, err = earlier.undo(text); err != nil {
			return err
		}
	}
	after, err := claudebox.Fill(before, modes)
	if err != nil || bytes.Equal(text, after) {
		return err
	}
	if err := writable(path); err != nil {
		return err
	}
	entry := s.record.of(path)
	if afresh {
		entry.Settings = nil
	}
	entry.Settings = append(entry.Settings, settingsStep{Before: before, After: after})
	return s.write(path, after, "Claude Code's own sandbox, for when an editor starts it; see --claude-auto-allow and --claude-strict")
}

func (s *session) write(path string, text []byte, detail string) error {
	action := Edited
	if !exists(path) {
		action = Created
	}
	if err := s.record.save(s.env); err != nil {
		return err
	}
	if err := fsutil.WriteAtomic(path, text, 0o644); err != nil {
		return err
	}
	s.note(path, action, detail)
	return nil
}

func readIfAny(path string) ([]byte, error) {
	text, err := keyfile.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return text, err
}

var errReadOnly = errors.New("it is read-only")

// writable refuses a file that its owner or a tool such as home-manager has made
// read-only, though a rename might get round that.
func writable(path string) error {
	path = fsutil.Resolve(path)
	info, err := os.Stat(path)
	if err == nil && (info.Mode().Perm()&0o200 == 0 || unix.Access(path, unix.W_OK) != nil || unix.Access(filepath.Dir(path), unix.W_OK) != nil) {
		return errReadOnly
	}
	return nil
}
