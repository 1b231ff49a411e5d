package secretref

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/policy"
	"paddock/internal/secret"
)

// commandTimeout leaves time to unlock a password manager.
const commandTimeout = 2 * time.Minute

func (r *Resolver) fromFile(text string) (string, error) {
	path := text
	if !filepath.IsAbs(path) {
		rule, err := policy.ParsePath(text, policy.Vars{Home: r.Env.Home, Dir: r.Env.Dir, Lookup: r.Env.Lookup}, policy.Origin{})
		if err != nil {
			return "", err
		}
		path = rule.Path
	}
	return r.readFile(filepath.Clean(path))
}

// readFile reads a value from a file, which is then to be hidden.
func (r *Resolver) readFile(path string) (string, error) {
	if link := r.writableLink(path); link != "" {
		return "", fault.New(fmt.Sprintf("%s is a link that a sandbox can point at any of your files", r.Env.Tilde(link)),
			"name the file that it leads to")
	}
	// Opening a pipe must not hang the start.
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", fault.Wrap(err, "cannot read its file", "put the value in that file, or name another source")
	}
	defer func() { _ = f.Close() }()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return "", fault.New(r.Env.Tilde(path)+" is not a regular file", "name a file that holds only the value")
	}
	r.files = append(r.files, fsutil.Resolve(path))
	return secret.ReadValue(f)
}

// writableLink returns a link on the way to path that the sandbox can change, or "".
func (r *Resolver) writableLink(path string) string {
	const maxLinks = 40
	at, rest := "/", strings.Split(path, "/")
	for links := 0; len(rest) > 0 && links < maxLinks; {
		next := filepath.Join(at, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(next)
		if err != nil {
			at = next
			continue
		}
		if r.Writable(next) {
			return next
		}
		if filepath.IsAbs(target) {
			at = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
		links++
	}
	return ""
}

func (r *Resolver) changeable(path string) bool {
	return r.Writable(fsutil.Resolve(path)) || r.writableLink(path) != ""
}

// fromCommand runs a line of shell on the host. It runs in home, with nothing
// that the sandbox can write on its PATH, so that the project has no say in it.
func (r *Resolver) fromCommand(ctx context.Context, line string) (string, error) {
	if word := r.changeableWord(line, r.safePath()); word != "" {
		return "", fault.New(fmt.Sprintf("its command uses %s, which a sandbox can rewrite before the host next runs it", word),
			"move that out of the project and of allowWrite, or use file: for a file that holds the value")
	}
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	var out boundedBuffer
	cmd := r.Command(ctx, "/bin/sh", "-c", line)
	// Its stderr is dropped, as it may show the value. A prompt goes to /dev/tty.
	cmd.Stdout = &out
	const remedy = "run the command yourself, in your home folder, to see why"
	switch err := cmd.Run(); {
	case out.full:
		return "", fault.New("its command printed more than 64 KiB", "have it print only the value")
	case ctx.Err() != nil:
		return "", fault.Wrap(ctx.Err(), "its command did not finish", remedy)
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return "", fault.Wrap(err, "its command failed", remedy)
	}
	return out.data.String(), nil
}

// changeableWord returns a word of line that names something the sandbox can
// change, or "". It catches honest mistakes; it cannot know what a program loads.
func (r *Resolver) changeableWord(line string, path []string) string {
	expanded := os.Expand(line, r.Env.Get)
	words := strings.FieldsFunc(expanded, func(c rune) bool { return strings.ContainsRune(" \t\n;|&<>()`'\"=", c) })
	// Quotes may hold a path with a space in it.
	words = append(words, strings.FieldsFunc(expanded, func(c rune) bool { return c == '"' || c == '\'' })...)
	for _, word := range words {
		var candidates []string
		switch rest, inHome := strings.CutPrefix(word, "~/"); {
		case inHome:
			candidates = []string{filepath.Join(r.Env.Home, rest)}
		case strings.Contains(word, "/"):
			candidates = []string{r.absolute(word), filepath.Join(r.Env.Home, word)}
		default:
			for _, dir := range path {
				candidates = append(candidates, filepath.Join(dir, word))
			}
		}
		for _, candidate := range candidates {
			if _, err := os.Lstat(candidate); err == nil && r.changeable(candidate) {
				return r.Env.Tilde(candidate)
			}
		}
	}
	return ""
}

// boundedBuffer fails once it has more than any value could be.
type boundedBuffer struct {
	data bytes.Buffer
	full bool
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if b.data.Len()+len(p) > secret.MaxValue+len("\r\n") {
		b.full = true
		return 0, bytes.ErrTooLarge
	}
	return b.data.Write(p)
}
