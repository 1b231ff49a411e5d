package srt

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"paddock/internal/config"
	"paddock/internal/fault"
	"paddock/internal/policy"
	"paddock/internal/policy/convert"
	"paddock/internal/sandbox"
	"paddock/internal/userenv"
)

const (
	settingsName = ".srt-settings.json"
	// sharedTemp is always writable under srt, and lasts between runs.
	sharedTemp = "/tmp/claude"
)

var proxyVars = []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"}

// settings is one settings file, all of which can be carried out.
type settings struct {
	name string
	*convert.SrtSettings
}

// loadSettings reads the file at path, or the default one, which may be missing.
func loadSettings(env userenv.Env, path string) (settings, error) {
	name := cmp.Or(path, filepath.Join(env.Home, settingsName))
	if _, err := os.Lstat(name); path == "" && errors.Is(err, fs.ErrNotExist) {
		return settings{"srt's defaults", &convert.SrtSettings{}}, nil
	}
	data, err := config.ReadFile(name)
	if err != nil {
		return settings{}, err
	}
	return parseSettings(env.Tilde(name), data)
}

func parseSettings(name string, data []byte) (settings, error) {
	read, err := convert.ReadSrt(name, data)
	if err != nil {
		return settings{}, err
	}
	var errs []error
	for _, note := range read.Notes {
		if note.Unhonoured {
			errs = append(errs, fault.New(name+": cannot honour "+note.String(), "take that setting out, or use the real srt"))
		}
	}
	return settings{name, read}, errors.Join(errs...)
}

// options returns the sandbox that srt would make.
func (s settings) options(env userenv.Env) sandbox.Options {
	draft := s.Draft
	draft.Secrets = maps.Clone(draft.Secrets)
	maps.DeleteFunc(draft.Secrets, func(name string, _ convert.Secret) bool { return env.Get(name) == "" })

	var defaults convert.Draft
	defaults.Filesystem.AllowWrite = s.logFolders(env)
	defaults.Env.Set = map[string]string{"SANDBOX_RUNTIME": "1"}
	if ownFolder(sharedTemp, env.UID) {
		defaults.Filesystem.AllowWrite = append(defaults.Filesystem.AllowWrite, sharedTemp)
		defaults.Env.Set["TMPDIR"] = sharedTemp
	} else {
		defaults.Env.Set["TMPDIR"] = "/dev/shm" // the sandbox's own
	}
	if dir := cmp.Or(env.Get("CLAUDE_CODE_TMPDIR"), env.Get("CLAUDE_TMPDIR")); dir != "" {
		defaults.Env.Set["TMPDIR"] = dir
	}
	env.Vars = s.environment(env.Vars)
	// The gateway uses the upstream proxy. Inside, it cannot be reached.
	for _, variable := range env.Vars {
		if name, _, _ := strings.Cut(variable, "="); slices.Contains(proxyVars, strings.ToUpper(name)) {
			defaults.Env.Set[name] = ""
		}
	}
	options := sandbox.Options{Env: env}
	options.Bare, options.Standalone = true, true
	options.ExtraLayers = []config.Extra{
		{Name: "srt's defaults", Layer: policy.LayerUser, Data: defaults.JSON()},
		{Name: s.name, Layer: policy.LayerFile, Data: draft.JSON()},
	}
	return options
}

// environment returns vars without the denied ones, and with the settings' upstream proxy.
func (s settings) environment(vars []string) []string {
	vars = slices.DeleteFunc(slices.Clone(vars), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		_, replaced := s.Proxy[strings.ToUpper(name)]
		return replaced || slices.Contains(s.Unset, name)
	})
	for _, name := range slices.Sorted(maps.Keys(s.Proxy)) {
		vars = append(vars, name+"="+s.Proxy[name])
	}
	return vars
}

// logFolders lists the folders that srt keeps writable unless they are hidden.
func (s settings) logFolders(env userenv.Env) []string {
	return slices.DeleteFunc([]string{"~/.npm/_logs", "~/.claude/debug"}, func(entry string) bool {
		dir := filepath.Join(env.Home, entry[1:])
		info, err := os.Lstat(dir)
		return err != nil || !info.IsDir() || slices.ContainsFunc(s.Filesystem.DenyRead, func(text string) bool {
			rule, err := policy.ParsePath(text, config.Vars(env), policy.Origin{})
			return err == nil && rule.Covers(dir)
		})
	})
}

// ownFolder makes the folder if need be, and reports whether it is the user's.
// Anyone can put a link at a name in /tmp.
func ownFolder(dir string, uid int) bool {
	_ = os.Mkdir(dir, 0o700) // what matters is what is there afterwards
	info, err := os.Lstat(dir)
	if err != nil || !info.IsDir() {
		return false
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == uid
}
