package guard

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/policy"
	"paddock/internal/userenv"
)

const recordVersion = 1

// record is what another process needs in order to finish a run that crashed.
// A run keeps its record locked, and appends a line whenever it changes; the
// last whole line counts.
type record struct {
	Version        int                         `json:"version"`
	Started        int64                       `json:"started"`
	Roots          []fsutil.Name               `json:"roots"`
	Held           map[fsutil.Name]*held       `json:"held"`
	Expected       []fsutil.Name               `json:"expected,omitempty"`
	Lifts          []Rule                      `json:"lifts,omitempty"`
	Denials        []Rule                      `json:"denials,omitempty"`
	Denied         []fsutil.Name               `json:"denied,omitempty"`
	AllowGitConfig bool                        `json:"allowGitConfig,omitempty"`
	Points         map[fsutil.Name]*mountPoint `json:"mountPoints,omitempty"`
}

// Rule is a policy.PathRule in a stored format.
type Rule struct {
	Text fsutil.Name `json:"text"`
	Path fsutil.Name `json:"path"`
	Glob bool        `json:"glob,omitempty"`
}

// StoreRules is the opposite of LoadRules.
func StoreRules(rules []policy.PathRule) (stored []Rule) {
	for _, rule := range rules {
		stored = append(stored, Rule{fsutil.Name(rule.Text), fsutil.Name(rule.Path), rule.Glob})
	}
	return stored
}

// LoadRules returns stored rules as the policy had them, but for their origins.
func LoadRules(stored []Rule) (rules []policy.PathRule) {
	for _, rule := range stored {
		rules = append(rules, policy.PathRule{Text: string(rule.Text), Path: string(rule.Path), Glob: rule.Glob})
	}
	return rules
}

type recordFile struct {
	file *os.File
	last []byte
	size int
	// unfinished keeps the record, so that the next start tries again.
	unfinished bool
}

func recordDir(env userenv.Env) string { return filepath.Join(env.StateDir(), "guard") }

func (g *Guard) saveRecord() error {
	r := record{Version: recordVersion, Started: g.started, Held: map[fsutil.Name]*held{}, AllowGitConfig: g.AllowGitConfig}
	for _, t := range g.trees {
		r.Roots = append(r.Roots, fsutil.Name(t.root))
	}
	for path, h := range g.held {
		stored := *h
		// Files such as .envrc hold secrets, and can do without a way back.
		if h.Kind == kindPlain && !h.Exposed {
			stored.Content = nil
		}
		r.Held[fsutil.Name(path)] = &stored
	}
	r.Points = map[fsutil.Name]*mountPoint{}
	for path, point := range g.points {
		if !point.peers {
			r.Points[fsutil.Name(path)] = point
		}
	}
	for path := range g.expected {
		r.Expected = append(r.Expected, fsutil.Name(path))
	}
	r.Lifts, r.Denials = StoreRules(g.lifts), StoreRules(g.denials.rules)
	for path := range g.denials.existing {
		r.Denied = append(r.Denied, fsutil.Name(path))
	}
	slices.Sort(r.Expected)
	slices.Sort(r.Denied)
	line, err := json.Marshal(r)
	if err == nil {
		err = g.record.write(recordDir(g.Env), append(line, '\n'))
	}
	if err != nil {
		return fault.Wrap(err, "cannot note which files are protected, so a crash could not be cleared up",
			"make "+g.Env.Tilde(g.Env.StateDir())+" writable, or set XDG_STATE_HOME to a folder that is")
	}
	return nil
}

// noteRecord saves the record during a run. If that fails the older one stands,
// which trusts less.
func (g *Guard) noteRecord() {
	if g.watch != nil && !g.watch.stopping() {
		_ = g.saveRecord()
	}
}

func (f *recordFile) write(dir string, line []byte) error {
	const maxSize = 8 << 20
	if bytes.Equal(line, f.last) {
		return nil
	}
	next := *f
	if f.file == nil || f.size > maxSize {
		file, err := fsutil.Lock(filepath.Join(dir, recordName(os.Getpid())))
		if err != nil {
			return err
		}
		next.file, next.size = file, 0
	}
	if _, err := next.file.Write(line); err != nil {
		return err
	}
	if next.file != f.file {
		f.close()
	}
	f.file, f.last, f.size = next.file, line, next.size+len(line)
	return nil
}

func (f *recordFile) close() {
	if f.file == nil {
		return
	}
	if !f.unfinished {
		_ = os.Remove(f.file.Name())
	}
	_ = f.file.Close()
}

func recoverRun(options Options, file *os.File) error {
	// A run that ended well has removed its record since it was opened here.
	info, err := os.Stat(file.Name())
	if err != nil {
		return nil //nolint:nilerr // nothing to finish
	}
	r, err := readRecord(file)
	if errors.Is(err, io.EOF) {
		// Its run never began, or has yet to take the lock.
		if time.Since(info.ModTime()) > time.Hour {
			_ = os.Remove(file.Name())
		}
		return nil
	}
	if err != nil {
		return fault.Wrap(err, "cannot finish clearing up after a crash from "+options.Env.Tilde(file.Name()),
			"use the paddock that wrote it; or check your projects for new hooks and agent settings, and delete it")
	}
	report := options.Report
	options.Report = func(e Event) {
		e.AfterCrash = true
		report(e)
	}
	options.AllowWrite, options.AllowGitConfig = nil, r.AllowGitConfig
	g := New(options)
	g.started, g.record.file = r.Started, file
	g.lifts = LoadRules(r.Lifts)
	g.denials = denials{since: r.Started - tick, rules: LoadRules(r.Denials), existing: map[string]bool{}, found: map[string]string{}}
	for _, path := range r.Denied {
		g.denials.existing[string(path)] = true
	}
	for _, root := range r.Roots {
		g.newTree(string(root))
	}
	for _, path := range r.Expected {
		g.expected[string(path)] = true
	}
	for path, point := range r.Points {
		g.points[string(path)] = point
	}
	for path, h := range r.Held {
		h.path = string(path)
		g.held[h.path] = h
		g.vouched[h.ID] = h.Covered && !h.Exposed
		h.Suspect = h.Suspect || h.Exposed && h.Kind == kindConfig
	}
	g.finish()
	return nil
}

func readRecord(file io.Reader) (record, error) {
	data, err := io.ReadAll(file)
	if err != nil {
		return record{}, err
	}
	return parseRecord(data)
}

// parseRecord takes the last whole line, and gives io.EOF if there is none.
func parseRecord(data []byte) (record, error) {
	for _, line := range slices.Backward(slices.Collect(bytes.Lines(data))) {
		var r record
		bad := json.Unmarshal(line, &r)
		if r.Version > recordVersion {
			return r, fmt.Errorf("it is of version %d, and this paddock reads %d", r.Version, recordVersion)
		}
		if bad == nil {
			return r, nil
		}
	}
	return record{}, io.EOF
}
