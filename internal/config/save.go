package config

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/policy"
	"paddock/internal/userenv"
)

// Saved is a grant to keep. One of Host, Path, Port, Login and Variable is set.
type Saved struct {
	// Project is the one project that it is for; empty means every project.
	Project string
	// Agent, if set, is the one agent that it is for, in every project.
	Agent string
	Host  string
	// Path is absolute, and never a pattern.
	Path  string
	Write bool
	Port  int
	// Login is an entry of "logins", and Variable one of "env.pass".
	Login, Variable string
}

// Save adds a grant to the user's policy and returns that file's path. All else
// in the file stays byte for byte, as do its mode and the links to it. A file
// that cannot be parsed is left untouched.
func Save(env userenv.Env, saved Saved) (string, error) {
	path := saved.file(env)
	key, entry, err := saved.entry(env)
	if err != nil {
		return path, err
	}
	name := env.Tilde(path)
	lock, err := fsutil.Lock(filepath.Join(env.StateDir(), "save.lock"))
	if err != nil {
		return path, fault.Wrap(err, "cannot save to "+name, "make "+env.Tilde(env.StateDir())+" writable")
	}
	defer func() { _ = lock.Close() }()

	var old []byte
	if !absent(path) {
		if old, err = read(name, path, false); err != nil {
			return path, err
		}
	}
	if len(bytes.TrimSpace(old)) == 0 {
		old = saved.newFile(env)
	}
	data, err := addEntry(name, old, key, entry, Vars(env))
	if err != nil || data == nil {
		return path, err
	}
	if err := fsutil.WriteAtomic(path, data, 0o600); err != nil {
		return path, fault.Wrap(err, "cannot save to "+name, fmt.Sprintf("add %q to %s there yourself", entry, key))
	}
	return path, nil
}

func (s Saved) file(env userenv.Env) string {
	switch {
	case s.Project != "":
		return SavedFile(env, s.Project)
	case s.Agent != "":
		return filepath.Join(env.ConfigDir(), s.Agent+".json")
	}
	return BaseFile(env)
}

func (s Saved) entry(env userenv.Env) (key, entry string, err error) {
	switch {
	case s.Host != "":
		rule, err := policy.ParseHost(s.Host, policy.Origin{})
		return "network.allowedDomains", rule.Text, err
	case s.Login != "":
		return "logins", s.Login, nil
	case s.Variable != "":
		return "env.pass", s.Variable, nil
	case s.Path == "":
		return "network.publishPorts", strconv.Itoa(s.Port), nil
	case s.Write:
		return "filesystem.allowWrite", policy.QuotePath(env.Tilde(s.Path)), nil
	}
	return "filesystem.allowRead", policy.QuotePath(env.Tilde(s.Path)), nil
}

func (s Saved) newFile(env userenv.Env) []byte {
	if s.Project == "" {
		return []byte("{\n}\n")
	}
	return fmt.Appendf(nil, "// Your policy for the project %s\n{\n}\n", fault.Escape(env.Tilde(s.Project)))
}

// addEntry returns the file with one more entry in a list, or nil if it is there.
func addEntry(name string, old []byte, key, entry string, vars policy.Vars) ([]byte, error) {
	has := func(data []byte) (bool, error) {
		doc, err := policy.Parse(name, data, policy.LayerUser, vars)
		if err != nil {
			return false, err
		}
		return slices.ContainsFunc(doc.Rules.Entries(), func(e policy.Entry) bool { return e.Key == key && e.Value == entry }), nil
	}
	if there, err := has(old); there || err != nil {
		return nil, err
	}
	text, err := policy.Text(name, old)
	if err != nil {
		return nil, err
	}
	value := entry
	if key != "network.publishPorts" {
		value = policy.Quote(entry)
	}
	if text, err = appendToList(text, strings.Split(key, "."), value); err != nil {
		return nil, fault.Wrap(err, "cannot edit "+name, fmt.Sprintf("add %s to %s there yourself", value, key))
	}
	data, err := encodeLike(old, text)
	if err != nil {
		return nil, fault.Wrap(err, "cannot edit "+name, "save it as UTF-8")
	}
	// A policy that does not parse would stop every start.
	if _, err := has(data); err != nil {
		return nil, err
	}
	return data, nil
}

// encodeLike gives text the encoding that old's byte-order mark names.
func encodeLike(old, text []byte) ([]byte, error) {
	switch {
	case bytes.HasPrefix(old, []byte("\xff\xfe")):
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(text)
	case bytes.HasPrefix(old, []byte("\xfe\xff")):
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().Bytes(text)
	case bytes.HasPrefix(old, []byte("\xef\xbb\xbf")):
		return unicode.UTF8BOM.NewEncoder().Bytes(text)
	}
	return text, nil
}
