package plan

import (
	"maps"
	"path"
	"slices"
	"strings"

	"paddock/internal/fsutil"
	"paddock/internal/userenv"
)

// harmlessVars are inherited. Each says how to behave or where a tool is; none
// is a credential, and none leads to a service of the host.
const harmlessVars = " HOME USER LOGNAME SHELL PATH MANPATH LANG LANGUAGE TZ TZDIR LOCALE_ARCHIVE" +
	" TERM COLORTERM TERM_PROGRAM TERM_PROGRAM_VERSION TERMINFO TERMINFO_DIRS COLORFGBG COLUMNS LINES VTE_VERSION" +
	" NO_COLOR FORCE_COLOR CLICOLOR CLICOLOR_FORCE LS_COLORS EDITOR VISUAL PAGER LESS CI DO_NOT_TRACK SOURCE_DATE_EPOCH" +
	" EMAIL GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_AUTHOR_DATE GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL GIT_COMMITTER_DATE" +
	" GIT_EDITOR GIT_PAGER GIT_DIR GIT_WORK_TREE GIT_CONFIG_NOSYSTEM GIT_TERMINAL_PROMPT" +
	" CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS MAKEFLAGS PKG_CONFIG_PATH LD_LIBRARY_PATH LIBRARY_PATH CPATH" +
	" GOROOT GOPATH GOFLAGS GOOS GOARCH GOPROXY GOPRIVATE GONOPROXY GONOSUMDB GOSUMDB GOTOOLCHAIN GOEXPERIMENT CGO_ENABLED" +
	" NVM_DIR NVM_BIN NODE_PATH VOLTA_HOME BUN_INSTALL DENO_INSTALL PNPM_HOME FNM_DIR NODENV_ROOT NODENV_VERSION" +
	" npm_config_registry NPM_CONFIG_REGISTRY PIP_INDEX_URL UV_INDEX_URL UV_DEFAULT_INDEX" +
	" PYENV_ROOT PYENV_VERSION VIRTUAL_ENV PYTHONPATH PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE UV_PYTHON UV_PYTHON_INSTALL_DIR" +
	" CONDA_PREFIX CONDA_DEFAULT_ENV CONDA_EXE MAMBA_ROOT_PREFIX" +
	" RUSTUP_HOME RUSTUP_TOOLCHAIN RUSTFLAGS RUST_BACKTRACE RBENV_ROOT RBENV_VERSION GEM_PATH" +
	" JAVA_HOME SDKMAN_DIR MAVEN_HOME M2_HOME GRADLE_HOME DOTNET_ROOT ASDF_DIR ASDF_DATA_DIR MISE_DATA_DIR" +
	" HOMEBREW_PREFIX HOMEBREW_CELLAR HOMEBREW_REPOSITORY NIX_PROFILES "

// CAVars name the user's CA files. They are inherited, and their files shown.
var CAVars = []string{
	"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "AWS_CA_BUNDLE",
	"PIP_CERT", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "CARGO_HTTP_CAINFO", "DENO_CERT", "NIX_SSL_CERT_FILE",
}

// HasPassword reports whether text holds a URL with a user or a token in it.
// The user of an SSH address is no secret.
func HasPassword(text string) bool {
	for {
		before, rest, ok := strings.Cut(text, "://")
		if !ok {
			return false
		}
		authority := rest
		if end := strings.IndexAny(rest, "/ \t\n"); end >= 0 {
			authority = rest[:end]
		}
		if user, _, ok := strings.Cut(authority, "@"); ok && (strings.Contains(user, ":") || !strings.HasSuffix(before, "ssh")) {
			return true
		}
		text = rest
	}
}

func (m *maker) inherits(name, value string) bool {
	switch name {
	case "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME":
		// Anywhere but in home, the folder could not be written to.
		return fsutil.Within(value, m.user.Home) || fsutil.Within(value, path.Clean(m.user.Get("HOME")))
	case "SSH_AUTH_SOCK":
		return slices.Contains(m.Confinement.Sockets, m.facts.node(value).Path)
	}
	known := isWordIn(harmlessVars, name) || slices.Contains(CAVars, name) || isLocale(name)
	return known && !HasPassword(value)
}

// isLocale does not take all of LC_*, which people use to carry other things through ssh.
func isLocale(name string) bool {
	const categories = " ALL CTYPE COLLATE MESSAGES MONETARY NUMERIC TIME PAPER NAME ADDRESS TELEPHONE" +
		" MEASUREMENT IDENTIFICATION TERMINAL TERMINAL_VERSION "
	category, ok := strings.CutPrefix(name, "LC_")
	return ok && isWordIn(categories, category)
}

func isWordIn(list, word string) bool {
	return !strings.Contains(word, " ") && strings.Contains(list, " "+word+" ")
}

func (m *maker) makeEnv() {
	vars := map[string]string{}
	for _, v := range slices.Backward(m.user.Vars) {
		if name, value, ok := strings.Cut(v, "="); ok && (m.facts.Bare || m.inherits(name, value)) {
			vars[name] = value
		}
	}
	vars["PWD"], vars["XDG_RUNTIME_DIR"] = m.user.Dir, RuntimeDir(m.user.UID)
	if !m.facts.Bare && !m.rules.judge(m.rules.over(m.facts.node("/tmp").Path, false)).write {
		vars["TMPDIR"] = RuntimeDir(m.user.UID)
	}
	maps.Copy(vars, m.extras.Env)
	for _, pass := range m.policy.Env.Pass {
		for _, v := range slices.Backward(m.user.Vars) {
			name, value, _ := strings.Cut(v, "=")
			// A secret's stand-in must not give way to its real value.
			_, secret := m.policy.Secrets[name]
			_, provided := m.extras.Env[name]
			if matched, _ := path.Match(pass.Value, name); matched && !secret && (!provided || name == pass.Value) {
				vars[name] = value
			}
		}
	}
	for name, setting := range m.policy.Env.Set {
		vars[name] = setting.Value
	}
	vars[userenv.InsideVar] = m.facts.Name
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		m.Env = append(m.Env, name+"="+vars[name])
	}
}
