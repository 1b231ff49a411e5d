package provenance

import (
	"fmt"
	"path/filepath"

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
	header
	// Applied is false for one that the user has not taken.
	Applied map[string]bool `json:"applied"`
}

func verdictsFile(env userenv.Env, project string) string {
	return filepath.Join(env.StateDir(), "provenance", fsutil.Key(project)+".json")
}

func readVerdicts(path string) (v verdicts, err error) {
	err = load(path, &v)
	return v, err
}

// Remember notes that versions are held back, or that the user has applied them.
func Remember(env userenv.Env, project string, versions []Version, applied bool) error {
	if len(versions) == 0 {
		return nil
	}
	return update(verdictsFile(env, project), func(v *verdicts) error {
		if v.Applied == nil {
			v.Applied = map[string]bool{}
		}
		for _, version := range versions {
			v.Applied[version.key()] = applied
		}
		return nil
	})
}
