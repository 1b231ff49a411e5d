//go:build linux

package stage

import (
	"io/fs"
	"path"
	"strings"
	"testing"
	"time"

	"paddock/internal/fsutil"
	"paddock/internal/guard"
	"paddock/internal/remote/parcel"
)

// The stage must be on a volume that heeds case, as a remote sandbox's is.
func TestNoSpellingOfAProtectedPathIsApplied(t *testing.T) {
	const runs = "[core]\npager = evil\n"
	withheld := map[string]bool{
		".GIT/hooks/pre-commit": true, ".git/HOOKS/post-merge": true, ".git/Con\ufb01g": true, ".g\u200cit/config": true,
		"new/.Git/Config": true, ".Envrc": true, "sub/.V\u017fCode/tasks.json": true, "a.Code-Workspace": true,
		"Tools/Hooks/pre-push": true, "LOCKED.txt": true, "a.PEM": true,
		"bare/head": false, "bare/Objects/x": false, "bare/REFS/x": false, "bare/CONFIG": true,
		"Config": false, "Hooks/x": false, ".Envrc.txt": false, "Tools/other": false,
	}
	env := envAt(fsutil.Resolve(t.TempDir()))
	t.Cleanup(func() { must(t, fsutil.RemoveTree(env.Home)) })
	shell(t, env.Home, "git init -q project; git -C project config core.hooksPath tools/hooks")
	spec := Spec{Name: "job", Project: env.Dir, Started: time.Now(), Denials: []guard.Rule{
		{Text: "locked.txt", Path: fsutil.Name(env.Dir + "/locked.txt")},
		{Text: "*.pem", Path: fsutil.Name(env.Dir + "/*.pem"), Glob: true},
	}}
	im, err := NewImport(env, spec, nil)
	must(t, err)
	defer im.Close()
	var add func(name string, isDir bool)
	add = func(name string, isDir bool) {
		if im.placed[name] {
			return
		}
		add(path.Dir(name), true)
		e := parcel.Entry{Path: name, Mode: 0o755, Size: int64(len(runs))}
		if isDir {
			e.Mode, e.Size = e.Mode|fs.ModeDir, 0
		}
		must(t, im.Add(e, strings.NewReader(runs)))
	}
	for name := range withheld {
		add(name, false)
	}
	_, err = im.Seal(spec)
	must(t, err)
	s := latest(t, env)
	must(t, s.judge())
	for _, item := range s.items(s.Changes) {
		if want, listed := withheld[item.Path]; listed && want != (item.Protected != "") {
			t.Errorf("%q: withheld should be %v, and the reason is %q", item.Path, want, item.Protected)
		}
		delete(withheld, item.Path)
	}
	if len(withheld) > 0 {
		t.Errorf("the stage lacks %v", withheld)
	}
}
