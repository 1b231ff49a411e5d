package agentstate

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/keyfile"
	"paddock/internal/userenv"
)

const storeVersion = "1"

// store holds what lasts between one project's sandboxes of an agent but must
// not reach the agent on the host: trust in the project, and downloaded code.
type store struct {
	// dir holds settings, in the format of the file that they belong to.
	dir string
	// cache holds folders, which are mounted into the sandbox.
	cache string
	// lock orders all sandboxes' edits of the agent's files.
	lock string
}

func openStore(env userenv.Env, agent, project string) (store, error) {
	top := filepath.Join(env.StateDir(), "agents", agent)
	s := store{
		dir:   filepath.Join(top, fsutil.Key(project)),
		cache: filepath.Join(env.CacheDir(), "agents", agent, fsutil.Key(project)),
		lock:  filepath.Join(top, "lock"),
	}
	version, err := os.ReadFile(filepath.Join(s.dir, "version"))
	if found := strings.TrimSpace(string(version)); err == nil && found != storeVersion {
		return s, fault.New(fmt.Sprintf("%s has format %q; this paddock reads format %s", env.Tilde(s.dir), found, storeVersion),
			"upgrade paddock, or delete that folder: it holds only "+agent+"'s answers about this project")
	}
	return s, nil
}

func (s store) create() error {
	path := filepath.Join(s.dir, "version")
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	return fsutil.WriteAtomic(path, []byte(storeVersion+"\n"), 0o600)
}

func (s store) settings(profilePath string) string { return filepath.Join(s.dir, flat(profilePath)) }

func (s store) folder(profilePath string) string {
	return fsutil.Resolve(filepath.Join(s.cache, flat(profilePath)))
}

// flat keeps one stored folder out of another, where a sandbox could swap it for a link.
func flat(profilePath string) string { return strings.ReplaceAll(profilePath, "/", "+") }

// rewrite replaces a host file with what edit makes of it, if that differs.
func (s store) rewrite(path string, edit func(text []byte) ([]byte, error)) error {
	lock, err := fsutil.Lock(s.lock)
	if err != nil {
		return err
	}
	defer lock.Close()
	text, err := keyfile.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	edited, err := edit(text)
	if err != nil || bytes.Equal(edited, text) {
		return err
	}
	if info, err := os.Stat(path); err == nil && info.Mode()&0o200 == 0 {
		return errors.New("the file is read-only")
	}
	if len(edited) > keyfile.MaxSize {
		return errors.New("it would grow too large")
	}
	return fsutil.WriteAtomic(path, edited, 0o600)
}
