// Package registry reads the user's own npm, pip, uv, Cargo, Maven and Go
// settings, and writes them again for a sandbox with stand-ins for the tokens.
//
// Only settings that choose where packages come from are written, so a secret
// under an unknown key stays out. A project's files can only narrow, and
// nothing that the settings name is run.
package registry

import (
	"errors"
	"io/fs"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"paddock/internal/fsutil"
	"paddock/internal/keyfile"
	"paddock/internal/profile"
	"paddock/internal/userenv"
)

// Nowhere stands for the registries of a file that cannot be read. Its private
// names are unknown, and would otherwise be asked of the public registry.
const Nowhere = "unreadable-settings.invalid"

// Registry is one place that packages come from.
type Registry struct {
	// Tool is npm, pip, uv, cargo, maven or go.
	Tool string
	// Host is "host:port", and Path the prefix of the requests that need Token.
	Host, Path string
	// From is the file or the variable that names it.
	From string
	// Token is the token or password, if it has one.
	Token string
	// Plain is set for http, on which no token is sent.
	Plain bool
	// Planted is set if the file lies in the project.
	Planted bool

	// The caller sets these before Inside. Closed means that the sandbox cannot
	// use the registry as the user does.
	StandIn string
	Closed  bool

	address url.URL
	// user goes with Token in basic authentication, unless Token is the user.
	user string
}

// Problem is a settings file that grants nothing.
type Problem struct {
	Tool, Path string
	Err        error
}

// Settings is what the user's files and variables say.
type Settings struct {
	Registries []*Registry
	Problems   []Problem
	// Wanted is empty until ReadProject. The caller sets Closed on these too.
	Wanted []*Wanted
	// Files are those that were read.
	Files []string

	env     userenv.Env
	project string
	netrc   map[string]netrcLogin
	writers []func(*Inside)
}

// Inside is what a sandbox is given: variables, and files by path.
type Inside struct {
	Env   map[string]string
	Files map[string][]byte
	// Stopped has a closed registry for each tool that the project's files keep from all others.
	Stopped []*Registry
	// dir is for the files that a variable can point at.
	dir string
}

// Read returns the user's settings. Without any it costs a few failed lookups.
func Read(env userenv.Env, project string) *Settings {
	s := &Settings{env: env, project: project}
	s.readNPM()
	s.readPip()
	s.readUV()
	s.readCargo()
	s.readMaven()
	s.readGo()
	return s
}

// OpenHosts lists the hosts that can be allowed unasked: no token is needed
// there, or none could be sent.
func (s *Settings) OpenHosts() (hosts []string) {
	for _, r := range s.Registries {
		locked := slices.ContainsFunc(s.Registries, func(other *Registry) bool { return other.Host == r.Host && other.Lendable() })
		if !locked && !r.Planted && !slices.Contains(hosts, r.Host) {
			hosts = append(hosts, r.Host)
		}
	}
	return hosts
}

// Inside writes the settings for a sandbox. Files that can be anywhere go in dir.
func (s *Settings) Inside(dir string) Inside {
	inside := Inside{Env: map[string]string{}, Files: map[string][]byte{}, dir: dir}
	for _, write := range s.writers {
		write(&inside)
	}
	return inside
}

// Lendable reports whether the registry has a token that may be sent.
func (r *Registry) Lendable() bool { return r.Token != "" && !r.Plain && !r.Planted }

// Serves reports whether a request only reads from the registry. The path is as
// it was sent; one that a server could read as lying elsewhere is not.
func (r *Registry) Serves(method, rawPath string) bool {
	path, err := url.PathUnescape(rawPath)
	if err != nil || strings.ContainsAny(path, `\;%`) || slices.Contains(strings.Split(path, "/"), "..") || !strings.HasPrefix(path+"/", r.Path) {
		return false
	}
	if strings.Contains(path, "/-/npm/v1/tokens") || strings.Contains(path, "/-/npm/v1/user") {
		return false // the account itself, with its other tokens
	}
	audit := r.Tool == "npm" && method == "POST" && strings.HasPrefix(path, r.Path+"-/npm/v1/security/")
	return audit || method == "GET" || method == "HEAD"
}

// add notes the registry at an address. It returns nil for what is no web address.
func (s *Settings) add(tool, address, from string) *Registry {
	r := parse(tool, address, from)
	if r != nil {
		r.Planted = filepath.IsAbs(from) && s.planted(from)
		s.Registries = append(s.Registries, r)
	}
	return r
}

func parse(tool, address, from string) *Registry {
	host, ok := profile.HostOf(address)
	u, err := url.Parse(strings.TrimSpace(address))
	if !ok || err != nil {
		return nil
	}
	r := &Registry{Tool: tool, Host: host, Path: strings.TrimSuffix(u.Path, "/") + "/", From: from, Plain: u.Scheme == "http"}
	if password, _ := u.User.Password(); password == "" || password == "x-oauth-basic" {
		r.Token = u.User.Username()
	} else {
		r.user, r.Token = u.User.Username(), password
	}
	// A query can hold a signature, which could not be swapped.
	r.address = url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}
	return r
}

func (s *Settings) planted(file string) bool {
	return s.project != "" && !fsutil.Within(s.env.Home, s.project) &&
		(fsutil.Within(file, s.project) || fsutil.Within(fsutil.Resolve(file), s.project))
}

// link returns an address as the sandbox has it, with the stand-in if there is one.
// It may be called on nil, for an address that is a folder or a word.
func (r *Registry) link(original string) string {
	if r == nil {
		if strings.ContainsAny(original, "@?") && !strings.HasPrefix(original, "ssh://") {
			return "https://" + Nowhere + "/"
		}
		return original
	}
	u := r.address
	if r.StandIn != "" && r.user != "" {
		u.User = url.UserPassword(r.user, r.StandIn)
	} else if r.StandIn != "" {
		u.User = url.UserPassword(r.StandIn, "")
	}
	return u.String()
}

// read returns a file's text, or nil. Ok is false if it is there and cannot be read.
func (s *Settings) read(tool, path string) (text []byte, ok bool) {
	text, err := keyfile.ReadFile(path)
	switch {
	case err == nil:
		s.Files = append(s.Files, path)
		return text, true
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || path == "/dev/null":
		return nil, true
	}
	if pathErr, is := errors.AsType[*fs.PathError](err); is {
		err = pathErr.Err
	}
	s.Problems = append(s.Problems, Problem{tool, path, err})
	return nil, false
}

// readTOML is read for a TOML file.
func (s *Settings) readTOML(tool, path string) (tree keyfile.Tree, ok bool) {
	text, ok := s.read(tool, path)
	if text == nil {
		return nil, ok
	}
	tree, err := keyfile.TOML.Parse(text)
	if err != nil {
		// The parser's own words could quote a token.
		s.Problems = append(s.Problems, Problem{tool, path, errors.New("it is not valid TOML")})
	}
	return tree, err == nil
}

// path returns the absolute path in the first variable that holds one, or else fallback.
func (s *Settings) path(fallback string, variables ...string) string {
	for _, variable := range variables {
		if value := s.env.Get(variable); filepath.IsAbs(value) {
			return filepath.Clean(value)
		}
	}
	return fallback
}

func (s *Settings) home(name string) string { return filepath.Join(s.env.Home, name) }

func (s *Settings) config(name string) string {
	return filepath.Join(s.env.XDG("XDG_CONFIG_HOME", ".config"), name)
}

// expand puts in the variables written as opening, a name and "}".
func (s *Settings) expand(text, opening string) string {
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(text, opening)
		name, after, closed := strings.Cut(rest, "}")
		if !found || !closed {
			return out.String() + text
		}
		out.WriteString(before + s.env.Get(strings.TrimSuffix(name, "?")))
		text = after
	}
}

func (s *Settings) onWrite(write func(*Inside)) { s.writers = append(s.writers, write) }
