package config

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/policy"
	"paddock/internal/userenv"
)

const trustVersion = 1

// trustRecord is stored for each trusted project.
type trustRecord struct {
	Version int    `json:"version"`
	Project string `json:"project"`
	// Digest covers the content of the project's file and of all that it extends.
	Digest string `json:"digest"`
}

// Project is a project's policy as it was read at one moment. What is shown,
// trusted and applied is that content, whatever the files hold by then.
type Project struct {
	dir    string
	loader *loader
}

// ReadProject reads the policy of the project in dir, and all that it extends.
func ReadProject(env userenv.Env, dir string) (*Project, error) {
	path := filepath.Join(dir, ProjectName)
	if absent(path) {
		return nil, fault.New("this project has no "+env.Tilde(path), "change into the project that has the file")
	}
	project := &Project{dir: dir, loader: newLoader(env)}
	return project, project.loader.file(path, policy.LayerProject, nil)
}

// Loaded returns what the project's files say, with no other layer.
func (p *Project) Loaded() *Loaded { return p.loader.merge() }

func (p *Project) digest() string {
	hash := sha256.New()
	for _, sum := range p.loader.sums {
		hash.Write(sum[:])
	}
	return hex.EncodeToString(hash.Sum(nil))
}

func trustFile(env userenv.Env, dir string) string {
	return filepath.Join(env.StateDir(), "trust", fsutil.Key(dir)+".json")
}

// Trusted reports whether the user trusted exactly this content in this folder.
// A damaged record trusts nothing.
func (p *Project) Trusted() (bool, error) {
	env := p.loader.env
	path := trustFile(env, p.dir)
	if absent(path) {
		return false, nil
	}
	data, err := read(env.Tilde(path), path, false)
	if err != nil {
		return false, err
	}
	var record trustRecord
	whole := json.Unmarshal(data, &record) == nil
	if record.Version > trustVersion {
		return false, fault.New(fmt.Sprintf("%s has version %d, and this paddock reads version %d", env.Tilde(path), record.Version, trustVersion),
			"upgrade paddock, or run `paddock policy trust` again")
	}
	return whole && record.Version == trustVersion && record.Digest == p.digest(), nil
}

// Trust lets this content widen the policy, until any of it changes.
func (p *Project) Trust() error {
	env := p.loader.env
	data, err := json.Marshal(trustRecord{Version: trustVersion, Project: p.dir, Digest: p.digest()})
	if err == nil {
		err = fsutil.WriteAtomic(trustFile(env, p.dir), append(data, '\n'), 0o600)
	}
	if err != nil {
		return fault.Wrap(err, "cannot record the trust", "make "+env.Tilde(env.StateDir())+" writable")
	}
	return nil
}

// Distrust forgets a project's trust, and reports whether it had any.
func Distrust(env userenv.Env, dir string) (bool, error) {
	err := os.Remove(trustFile(env, dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, fault.Wrap(err, "cannot withdraw the trust", "make "+env.Tilde(env.StateDir())+" writable")
	}
	return err == nil, nil
}
