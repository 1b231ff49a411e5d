//go:build linux

package image

import (
	"cmp"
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
	"paddock/internal/fsutil"
	"paddock/internal/userenv"
)

const (
	askPatience  = time.Minute
	savePatience = time.Hour
	archiveHint  = "name an OCI layout or archive by its path, as in --image ./image.tar"
)

// fromEngine takes the image from the first engine that has it. The engine is asked
// at each start, since a name may have moved on to another image.
func (c cache) fromEngine(env userenv.Env, name string) (Image, error) {
	var refusals []string
	engines := installedEngines(env)
	for _, engine := range engines {
		id, err := ask(env, askPatience, engine, "image", "inspect", "--format={{.Id}}", name)
		if err != nil {
			refusals = append(refusals, err.Error())
			continue
		}
		return c.entry("engine-"+fsutil.Key(id), func(dir string) (Image, error) {
			return viaArchive(dir, "", func(archive string) error {
				_, err := ask(env, savePatience, engine, "save", "--output="+archive, id)
				return err
			})
		})
	}
	if len(engines) == 0 {
		return Image{}, &problem{"it is not a path, and there is no Docker or Podman to take it from", archiveHint}
	}
	return Image{}, &problem{strings.Join(refusals, "; "), fmt.Sprintf(
		"get it with `%s pull %s`, since paddock pulls nothing itself; or %s", filepath.Base(engines[0]), fault.ShellWord(name), archiveHint)}
}

// installedEngines does not search PATH: a sandbox may have written to a folder on it.
func installedEngines(env userenv.Env) (programs []string) {
	names := []string{"docker", "podman"}
	if chosen := env.Get("PADDOCK_ENGINE"); slices.Contains(names, chosen) {
		names = []string{chosen}
	}
	for _, name := range names {
		for _, dir := range []string{"/usr/bin", "/usr/local/bin", "/run/current-system/sw/bin"} {
			if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
				programs = append(programs, filepath.Join(dir, name))
				break
			}
		}
	}
	return programs
}

func ask(env userenv.Env, patience time.Duration, engine string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var said strings.Builder
	cmd := exec.CommandContext(ctx, engine, args...)
	cmd.Dir, cmd.Stderr, cmd.WaitDelay = "/", &said, time.Second
	cmd.Env = append(slices.Clip(env.Vars), "PATH=/usr/local/bin:/usr/bin:/usr/sbin:/bin:/run/current-system/sw/bin")
	out, err := cmd.Output()
	if ctx.Err() != nil {
		return "", fmt.Errorf("%s does not answer", filepath.Base(engine))
	}
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return "", fmt.Errorf("%s says: %.200s", filepath.Base(engine), cmp.Or(strings.TrimSpace(said.String()), err.Error()))
	}
	return strings.TrimSpace(string(out)), nil
}
