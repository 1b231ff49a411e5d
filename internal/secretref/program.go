package secretref

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// safePath is PATH without what the sandbox can write.
func (r *Resolver) safePath() []string {
	path := slices.DeleteFunc(filepath.SplitList(r.Env.Get("PATH")), func(dir string) bool {
		return !filepath.IsAbs(dir) || r.changeable(dir)
	})
	if len(path) == 0 {
		return []string{"/usr/bin", "/bin"}
	}
	return path
}

// Command prepares a program of the host's as a "command:" source is run: in
// home, and found and set up where no sandbox has a say. It suits any goroutine.
func (r *Resolver) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	path := r.safePath()
	candidates := []string{name}
	if !filepath.IsAbs(name) {
		candidates = nil
		for _, dir := range path {
			candidates = append(candidates, filepath.Join(dir, name))
		}
	}
	for _, file := range candidates {
		if _, err := exec.LookPath(file); err != nil || r.changeable(file) {
			continue
		}
		cmd := exec.CommandContext(ctx, file, args...)
		// An agent that it started, as gpg does, may keep a pipe open.
		cmd.Dir, cmd.WaitDelay = r.Env.Home, time.Second
		cmd.Env = append(r.sealed(r.Env.Vars), "PATH="+strings.Join(path, ":"), "PWD="+r.Env.Home, "OLDPWD="+r.Env.Home)
		return cmd
	}
	return &exec.Cmd{Path: name, Err: fmt.Errorf("%s: %w", name, exec.ErrNotFound)}
}
