package secretref

import (
	"crypto/x509"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/secret"
	"paddock/internal/userenv"
)

const value = "made-up-value"

// newResolver has a home with a project in it, which alone is writable.
func newResolver(t *testing.T, vars ...string) *Resolver {
	t.Helper()
	home := fsutil.Resolve(t.TempDir())
	project := filepath.Join(home, "my project")
	if err := os.Mkdir(project, 0o700); err != nil {
		t.Fatal(err)
	}
	return &Resolver{
		Env:      userenv.Env{Home: home, Dir: project, Vars: append(vars, "HOME="+home, "PATH="+project+":.:/usr/bin:/bin")},
		Writable: func(path string) bool { return fsutil.Within(path, project) },
		Roots:    x509.NewCertPool,
		Warn:     func(text string) { t.Error("warned: " + text) },
	}
}

// check wants the value from a source or, given a cause, an error that names it.
func check(t *testing.T, r *Resolver, from, cause string) {
	t.Helper()
	got, err := r.Resolve(t.Context(), "TOKEN", from)
	switch {
	case cause == "" && (err != nil || got.Text != value):
		t.Errorf("%s gave %q, %v", from, got.Text, err)
	case cause != "" && (err == nil || !strings.Contains(err.Error(), cause) || fault.Remedy(err) == ""):
		t.Errorf("%s gave %v, want %q and a remedy", from, err, cause)
	case err != nil && strings.Contains(err.Error()+fault.Remedy(err), "made-up"):
		t.Errorf("%s gave away a value: %v", from, err)
	}
}

func TestLocalSources(t *testing.T) {
	r := newResolver(t, "HELD="+value, "TOKEN=not this one", "BROKEN=made-up\nvalue")
	home, project := r.Env.Home, r.Env.Dir
	if err := errors.Join(
		secret.Open(r.Env).Set("TOKEN", secret.Entry{Value: value}),
		os.WriteFile(home+"/token", []byte(value+"\r\n"), 0o600),
		os.WriteFile(project+"/cat", []byte("#!/bin/sh\necho planted"), 0o700),
		os.Symlink("token", home+"/link"),
		os.Symlink("../token", project+"/link"),
		os.Symlink("my project/link", home+"/through"),
		os.Symlink("my project/cat", home+"/tool"),
	); err != nil {
		t.Fatal(err)
	}
	for from, cause := range map[string]string{
		"": "", "store:TOKEN": "", "store:other": "no secret named other",
		"env:HELD": "", "env:UNSET": "UNSET is not set", "env:BROKEN": "control character",
		"file:~/token": "", "file:$HOME/link": "", "file:../token": "", "file:absent": "no such file", "file:~": "not a regular file",
		"file:link": "a sandbox can point", "file:~/through": "a sandbox can point",
		"command:cat token": "", "command:echo $HELD; echo $HELD >&2; exit 3": "exit status 3",
		"command:true": "empty", "command:yes": "64 KiB",
		"command:./cat": "can rewrite", "command:sh ~/tool": "can rewrite", `command:sh "$HOME/my project/cat"`: "can rewrite",
		"made-up": "names no source",
	} {
		check(t, r, from, cause)
	}
	if !slices.Contains(r.Files(), home+"/token") {
		t.Errorf("the files to hide are %v", r.Files())
	}
	check(t, newResolver(t, "TOKEN="+value), "", "")
	check(t, newResolver(t), "", "neither")
}
