package stage

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"paddock/internal/fsutil"
	"paddock/internal/userenv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func shell(t *testing.T, dir, line string) {
	t.Helper()
	cmd := exec.Command("sh", "-ec", line)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", line, err, out)
	}
}

func envAt(home string) userenv.Env {
	return userenv.Env{Home: home, Dir: filepath.Join(home, "project")}
}

// sealed returns a user with one stage that has a change of every kind. Its
// upper folder is written as the overlay would.
func sealed(t *testing.T) userenv.Env {
	t.Helper()
	env := envAt(fsutil.Resolve(t.TempDir()))
	t.Cleanup(func() { must(t, fsutil.RemoveTree(env.Home)) })
	shell(t, env.Home, `mkdir -p project/to-file project/fixed && cd project
		echo old | tee edited deleted to-folder to-file/inner fixed/inner >/dev/null; chmod 555 fixed`)
	s, err := Create(env, Spec{Name: "job", Project: env.Dir, Roots: []string{env.Dir}})
	must(t, err)
	upper := s.Layers()[0].Upper
	shell(t, upper, `mkdir to-folder fixed; ln -s edited link
		echo new | tee edited to-file to-folder/inner fixed/inner >/dev/null; chmod 555 fixed to-folder`)
	must(t, syscall.Mknod(filepath.Join(upper, "deleted"), syscall.S_IFCHR, 0))
	must(t, s.Seal())
	return env
}

func latest(t *testing.T, env userenv.Env) *Stage {
	t.Helper()
	stages, err := List(env, env.Dir)
	must(t, err)
	s, err := stages[0].Open(env)
	must(t, err)
	return s
}

func snapshot(t *testing.T, dir string) map[string]string {
	t.Helper()
	tree := map[string]string{}
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		must(t, err)
		info, err := entry.Info()
		content, _ := os.ReadFile(path)
		target, _ := os.Readlink(path)
		tree[path[len(dir):]] = fmt.Sprint(info.Mode(), " ", target, " ", string(content))
		return err
	}))
	return tree
}

func perform(s *Stage, verb string) (err error) {
	defer s.Close()
	if verb == "undo" {
		_, err = s.Undo(nil)
	} else {
		_, err = s.Apply(nil)
	}
	return err
}

// TestMain lets the test binary play a command that is killed at a given step.
func TestMain(m *testing.M) {
	if len(os.Args) != 5 || os.Args[1] != "die" {
		os.Exit(m.Run())
	}
	env := envAt(os.Args[2])
	s, err := open(env, dirsOf(env, fsutil.Key(env.Dir))[0])
	if left, _ := strconv.Atoi(os.Args[4]); err == nil {
		s.step = func() error {
			if left--; left < 0 {
				return syscall.Kill(os.Getpid(), syscall.SIGKILL)
			}
			return nil
		}
		err = perform(s, os.Args[3])
	}
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func TestAFaultAtAnyStepIsRolledBack(t *testing.T) {
	// Each reports whether the command got through before the fault came.
	faults := map[string]func(t *testing.T, env userenv.Env, verb string, step int) bool{
		"killed": func(t *testing.T, env userenv.Env, verb string, step int) bool {
			out, err := exec.Command(os.Args[0], "die", env.Home, verb, strconv.Itoa(step)).CombinedOutput()
			if err != nil && !strings.Contains(err.Error(), "killed") {
				t.Fatalf("step %d: %v: %s", step, err, out)
			}
			return err == nil
		},
		"out of disk from then on": func(t *testing.T, env userenv.Env, verb string, step int) bool {
			s := latest(t, env)
			s.step = func() error {
				if step--; step < 0 {
					return syscall.ENOSPC
				}
				return nil
			}
			err := perform(s, verb)
			if err != nil && !errors.Is(err, syscall.ENOSPC) {
				t.Fatal(err)
			}
			return err == nil
		},
	}
	for name, strike := range faults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := sealed(t)
			first := snapshot(t, env.Dir)
			for _, verb := range []string{"apply", "undo"} {
				before, step := snapshot(t, env.Dir), 0
				for ; !strike(t, env, verb, step); step++ {
					_, err := Recover(env, env.Dir)
					must(t, err)
					if diff := cmp.Diff(before, snapshot(t, env.Dir)); diff != "" {
						t.Fatalf("%s, at step %d (-before +after):\n%s", verb, step, diff)
					}
				}
				if after := snapshot(t, env.Dir); step < 10 || cmp.Equal(before, after) {
					t.Fatalf("%s took %d steps and left %v", verb, step, after)
				}
			}
			if diff := cmp.Diff(first, snapshot(t, env.Dir)); diff != "" {
				t.Errorf("after undo (-first +now):\n%s", diff)
			}
		})
	}
}

func TestARollbackSparesWhatTheUserWroteSince(t *testing.T) {
	env := sealed(t)
	s, edited := latest(t, env), filepath.Join(env.Dir, "edited")
	s.step = func() error {
		if content, _ := os.ReadFile(edited); string(content) == "new\n" {
			return syscall.ENOSPC
		}
		return nil
	}
	if err := perform(s, "apply"); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("apply: %v", err)
	}
	must(t, os.WriteFile(edited, []byte("mine"), 0o600))
	latest(t, env).Close()
	shell(t, env.Dir, `[ "$(cat edited deleted)" = mineold ]`)
}

func TestRemoveKeepsUnappliedChanges(t *testing.T) {
	env := sealed(t)
	stages, err := List(env, "")
	must(t, err)
	if err := stages[0].Remove(env); err == nil || stages[0].Pending == 0 {
		t.Fatalf("removed %+v", stages[0])
	}
	must(t, perform(latest(t, env), "apply"))
	must(t, stages[0].Remove(env))
	if stages, err = List(env, ""); err != nil || len(stages) != 0 {
		t.Errorf("left: %v, %v", stages, err)
	}
}

func TestStoredFormat(t *testing.T) {
	s, err := load(envAt("/home/user"), "testdata/v1")
	must(t, err)
	if s.Name != "job" || s.Pending() != 1 || s.lastApply() != 1 || s.Changes[1].Path != "/home/user/project/caf\xe9" {
		t.Errorf("read %+v", s.manifest)
	}
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, manifestFile), []byte(`{"version": 2, "changes": {}}`), 0o600))
	if _, err := load(envAt(dir), dir); err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Errorf("a newer format gave %v", err)
	}
}
