package main

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"paddock/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// TestScripts runs each testdata/*.txtar as an ordinary user on a machine of its
// own, which reaches no host. A script starts in $WORK, which holds its files.
// $HOME is $WORK/home, and the folder $WORK/project exists.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		WorkdirRoot:         rig.SharedDir(t),
		RequireExplicitExec: true,
		Setup:               becomeUser,
		Cmds:                map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	})
}

// becomeUser relies on testscript calling it on the goroutine that runs the script.
func becomeUser(env *testscript.Env) error {
	t, ok := env.T().(rig.TB)
	if !ok {
		return errors.New("testscript no longer hands over the test")
	}
	m := rig.New(t, rig.HomeAt(filepath.Join(env.WorkDir, "home")))
	m.Mkdir(filepath.Join(env.WorkDir, "project"))
	env.Vars = append(env.Vars, m.Environ()...)
	env.Setenv("TMPDIR", "/tmp")
	err := errors.Join(os.Remove(filepath.Join(env.WorkDir, ".tmp")),
		filepath.WalkDir(env.WorkDir, func(path string, _ fs.DirEntry, err error) error {
			return errors.Join(err, os.Lchown(path, m.UID, m.GID))
		}))
	m.Become()
	return err
}

// exits is exec with an exact exit code: `exits 125 paddock run --wrong`.
func exits(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: exits CODE PROGRAM [ARGUMENT…]")
	}
	code := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}
