// Package mcp works out what the MCP servers in an agent's own settings need
// from a sandbox. It runs no server and contacts none, so it cannot know the
// hosts that a server's code calls. A project's files have no say.
package mcp

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"paddock/internal/fsutil"
	"paddock/internal/keyfile"
	"paddock/internal/profile"
	"paddock/internal/userenv"
)

// Server is what one configured server needs.
type Server struct {
	Name string
	// Hosts are "host:port". For a server on HTTP the first is its own.
	Hosts []string
	// Paths are read by its program.
	Paths []string
	// Variables are given to its program; Tokens are sent to it in headers.
	Variables, Tokens []string
}

// Problem is a file that cannot be read, and so asks for nothing.
type Problem struct {
	Path string
	Err  error
}

// Servers returns the agent's enabled servers, those for the start folder included.
func Servers(env userenv.Env, agent *profile.Profile) (servers []Server, problems []Problem) {
	files := agent.Details().MCP
	for _, name := range slices.Sorted(maps.Keys(files)) {
		path := agent.Path(env, name)
		text, err := keyfile.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		tree, parseErr := keyfile.FormatOf(path).Parse(text)
		if err == nil && parseErr != nil {
			err = errors.New("it cannot be parsed") // the parser's own words could quote a token
		}
		if err != nil {
			problems = append(problems, Problem{path, err})
			continue
		}
		for _, table := range files[name] {
			for _, listed := range tables(tree, strings.Split(table, "."), env.Dir) {
				servers = append(servers, readTable(env, listed)...)
			}
		}
	}
	return servers, problems
}

// tables follows a key, in which "*" is each folder that holds dir.
func tables(tree map[string]any, key []string, dir string) (found []map[string]any) {
	if len(key) == 0 {
		return []map[string]any{tree}
	}
	for name, value := range tree {
		if inner, ok := value.(map[string]any); ok && (name == key[0] || key[0] == "*" && fsutil.Within(dir, name)) {
			found = append(found, tables(inner, key[1:], dir)...)
		}
	}
	return found
}

func readTable(env userenv.Env, table map[string]any) (servers []Server) {
	for _, name := range slices.Sorted(maps.Keys(table)) {
		if entry, ok := table[name].(map[string]any); ok && entry["enabled"] != false && entry["disabled"] != true {
			servers = append(servers, readServer(env, name, entry))
		}
	}
	return servers
}

// readServer knows every agent's spelling of the few keys that matter.
func readServer(env userenv.Env, name string, entry map[string]any) Server {
	s := Server{Name: name}
	for _, address := range texts(entry, "url", "httpUrl", "serverUrl", "uri") {
		s.addHost(expand(env, address, &s.Variables))
	}
	if len(s.Hosts) > 0 {
		s.Tokens = texts(entry, "bearer_token_env_var", "env_http_headers", "env_keys")
		for _, header := range texts(entry, "headers") {
			expand(env, header, &s.Tokens)
		}
	} else {
		s.Variables = append(s.Variables, texts(entry, "env_vars", "env_keys")...)
	}
	for _, word := range texts(entry, "command", "cmd", "args", "cwd", "env", "envs", "environment", "oauth") {
		word = expand(env, word, &s.Variables)
		if _, value, ok := strings.Cut(word, "="); ok && strings.HasPrefix(word, "-") {
			word = value
		}
		s.addHost(word)
		s.addPath(env, word)
	}
	s.Variables, s.Tokens = names(s.Variables), names(s.Tokens)
	return s
}

// texts returns the strings under the keys, in lists and tables too.
func texts(table map[string]any, keys ...string) (all []string) {
	for _, key := range keys {
		switch value := table[key].(type) {
		case string:
			all = append(all, value)
		case map[string]any:
			all = append(all, texts(value, slices.Sorted(maps.Keys(value))...)...)
		case []any:
			for _, each := range value {
				all = append(all, texts(map[string]any{"": each}, "")...)
			}
		}
	}
	return all
}

// expand puts in $NAME, ${NAME}, ${NAME:-default} and {env:NAME}, and notes the names.
func expand(env userenv.Env, text string, used *[]string) string {
	text = strings.NewReplacer("${env:", "${", "{env:", "${").Replace(text)
	return os.Expand(text, func(reference string) string {
		name, fallback, _ := strings.Cut(reference, ":-")
		*used = append(*used, name)
		if value := env.Get(name); value != "" {
			return value
		}
		return fallback
	})
}

// names sorts variables' names, and drops what is no name or is inherited anyway.
func names(all []string) []string {
	all = slices.DeleteFunc(all, func(name string) bool {
		return name == "" || name[0] < 'A' || strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") != "" ||
			slices.Contains([]string{"HOME", "PATH", "PWD", "USER"}, name)
	})
	slices.Sort(all)
	return slices.Compact(all)
}

func (s *Server) addHost(address string) {
	if host, ok := profile.HostOf(address); ok && !slices.Contains(s.Hosts, host) {
		s.Hosts = append(s.Hosts, host)
	}
}

func (s *Server) addPath(env userenv.Env, word string) {
	if rest, ok := strings.CutPrefix(word, "~/"); ok {
		word = filepath.Join(env.Home, rest)
	}
	info, err := os.Stat(word)
	if !filepath.IsAbs(word) || err != nil || !info.IsDir() && !info.Mode().IsRegular() {
		return
	}
	path := filepath.Clean(word)
	if !info.IsDir() {
		path = installation(env.Home, path)
	}
	if !slices.Contains(s.Paths, path) {
		s.Paths = append(s.Paths, path)
	}
}

// installation returns the package that a file is part of, or else the file.
func installation(home, file string) string {
	if before, _, ok := strings.Cut(file, "/node_modules/"); ok {
		return before + "/node_modules"
	}
	const deepest = 3
	dir := filepath.Dir(file)
	for range deepest {
		if fsutil.Within(home, dir) {
			break
		}
		for _, mark := range []string{"package.json", "pyproject.toml", "pyvenv.cfg"} {
			if _, err := os.Stat(filepath.Join(dir, mark)); err == nil {
				return dir
			}
		}
		dir = filepath.Dir(dir)
	}
	return file
}
