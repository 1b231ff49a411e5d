package provenance

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/userenv"
)

// Version is one content of one file.
type Version struct {
	Path string
	// Sum is the content's SHA-256 in hexadecimal, or "" for no file.
	Sum        string
	Executable bool
}

func (v Version) key() string {
	return fsutil.Key(fmt.Sprintf("%s %t %s", v.Sum, v.Executable, v.Path))
}

// verdicts is what has become of a project's versions that were held back.
type verdicts struct {
	Version int `json:"version"`
	// Applied is false for one that the user has not taken.
	Applied map[string]bool `json:"applied"`
}

func verdictsFile(env userenv.Env, project string) string {
	return filepath.Join(env.StateDir(), "provenance", fsutil.Key(project)+".json")
}

func readVerdicts(path string) (verdicts, error) {
	var v verdicts
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		data, err = []byte("{}"), nil
	}
	if err == nil {
		err = json.Unmarshal(data, &v)
	}
	if v.Version > formatVersion {
		return v, fault.New(fmt.Sprintf("%s is of version %d, and this paddock reads %d", path, v.Version, formatVersion),
			"use the newer paddock that wrote it")
	}
	if err != nil {
		return v, fault.Wrap(err, "cannot read "+path, "delete it; paddock then forgets which protected files you have applied")
	}
	if v.Version = formatVersion; v.Applied == nil {
		v.Applied = map[string]bool{}
	}
	return v, nil
}

// Remember notes that versions are held back, or that the user has applied them.
func Remember(env userenv.Env, project string, versions []Version, applied bool) error {
	if len(versions) == 0 {
		return nil
	}
	path := verdictsFile(env, project)
	lock, err := fsutil.Lock(path + ".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	v, err := readVerdicts(path)
	if err != nil {
		return err
	}
	for _, version := range versions {
		v.Applied[version.key()] = applied
	}
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return fsutil.WriteAtomic(path, data, 0o600)
}
