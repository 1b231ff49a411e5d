package desktop

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"paddock/internal/fault"
	"paddock/internal/userenv"
)

const (
	blockStart = "# >>> paddock >>>\n"
	blockNote  = "# Agents start sandboxed under their own names. `paddock setup --undo` removes this.\n"
	blockEnd   = "# <<< paddock <<<\n"

	syntaxCheckPatience = 20 * time.Second
)

// shell is one kind of shell and how it is set up.
type shell struct {
	name string
	// files returns the start-up files that get the block.
	files func(userenv.Env) []string
	// spare returns a file to use if one of those cannot be edited, or "".
	spare func(userenv.Env) string
	// putFirst returns the line that puts a folder first on PATH.
	putFirst func(dir string) string
	// check are the arguments that make it parse its input and run nothing.
	check []string
}

var shells = []shell{
	{
		name: "bash",
		// A login file often reads .bashrc and then puts more in front of PATH.
		files: func(env userenv.Env) []string {
			return []string{filepath.Join(env.Home, ".bashrc"), bashLoginFile(env)}
		},
		putFirst: posixPutFirst,
		check:    []string{"--norc", "-O", "extglob", "-n"},
	},
	{
		name: "zsh",
		// Scripts read only .zshenv; .zshrc has the last word at a prompt.
		files: func(env userenv.Env) []string {
			dir := env.XDG("ZDOTDIR", "")
			return []string{filepath.Join(dir, ".zshenv"), filepath.Join(dir, ".zshrc")}
		},
		putFirst: posixPutFirst,
		check:    []string{"-f", "-n"},
	},
	{
		name: "fish",
		// config.fish runs after conf.d, so it has the last word.
		files:    func(env userenv.Env) []string { return []string{fishFile(env, "config.fish")} },
		spare:    func(env userenv.Env) string { return fishFile(env, "conf.d/zz-paddock.fish") },
		putFirst: fishPutFirst,
		check:    []string{"--no-config", "--no-execute"},
	},
}

// bashLoginFile is the one that bash reads. Making another would hide it.
func bashLoginFile(env userenv.Env) string {
	for _, name := range []string{".bash_profile", ".bash_login"} {
		if path := filepath.Join(env.Home, name); exists(path) {
			return path
		}
	}
	return filepath.Join(env.Home, ".profile")
}

func fishFile(env userenv.Env, name string) string {
	return filepath.Join(env.XDG("XDG_CONFIG_HOME", ".config"), "fish", name)
}

func posixPutFirst(dir string) string {
	return fmt.Sprintf(`case "$PATH" in %[1]s:*) ;; *) export PATH=%[1]s:"$PATH" ;; esac`, fault.ShellWord(dir))
}

func fishPutFirst(dir string) string {
	word := "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(dir) + "'"
	return fmt.Sprintf(`if test "$PATH[1]" != %[1]s; set -gx PATH %[1]s $PATH; end`, word)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// inUse reports whether the user has this shell, or files for it.
func (sh shell) inUse(env userenv.Env) bool {
	return len(onPath(env, sh.name)) > 0 || filepath.Base(env.Get("SHELL")) == sh.name || slices.ContainsFunc(sh.files(env), exists)
}

func (sh shell) block(env userenv.Env) string {
	return blockStart + blockNote + sh.putFirst(env.ShimDir()) + "\n" + blockEnd
}

// parses has the shell itself read text: lines added after an open quote or
// here-document would become part of it.
func (sh shell) parses(env userenv.Env, text []byte) error {
	if bytes.IndexByte(text, 0) >= 0 {
		return errors.New("it is not plain text")
	}
	program, ok := findProgram(env, sh.name)
	if !ok || len(text) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), syntaxCheckPatience)
	defer cancel()
	check := exec.CommandContext(ctx, program, sh.check...)
	// A shell may write to its home even when it runs nothing.
	check.Env, check.Stdin = []string{"HOME=/dev/null", "LC_ALL=C.UTF-8"}, bytes.NewReader(text)
	said, err := check.CombinedOutput()
	if err == nil && !bytes.Contains(said, []byte("here-document")) {
		return nil
	}
	lines := strings.Split(strings.TrimSpace(string(said)), "\n")
	return fmt.Errorf("%s cannot parse it (%s)", sh.name, lines[max(0, slices.IndexFunc(lines, func(l string) bool { return strings.Contains(l, "line ") }))])
}

// cutBlock returns the text before and after paddock's block.
func cutBlock(text string) (before, after string, found bool, err error) {
	starts, ends := strings.Count(text, blockStart), strings.Count(text, blockEnd)
	if starts == 0 && ends == 0 {
		return text, "", false, nil
	}
	before, rest, _ := strings.Cut(text, blockStart)
	_, after, found = strings.Cut(rest, blockEnd)
	if !found || starts != 1 || ends != 1 {
		return "", "", false, errors.New("its `>>> paddock >>>` and `<<< paddock <<<` lines do not pair up")
	}
	return before, after, true, nil
}

// mayChangePath guesses whether shell text could put something before the shims.
func mayChangePath(text string) bool {
	return slices.ContainsFunc(strings.Fields(text), func(word string) bool {
		return strings.Contains(strings.ToLower(word), "path") || slices.Contains([]string{"source", ".", `\.`, "eval"}, word)
	})
}
