package control

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"paddock/internal/fault"
	"paddock/internal/userenv"
)

// newUser has a home far longer than a socket's address may be.
func newUser(t *testing.T) userenv.Env {
	return userenv.Env{Home: filepath.Join(t.TempDir(), strings.Repeat("long", 40))}
}

func serve(t *testing.T, env userenv.Env, name, project string) *Server {
	t.Helper()
	claim, err := NewClaim(env, name, project, "")
	server := &Server{}
	if err == nil {
		err = server.Serve(claim)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := errors.Join(server.Stop(), claim.Release()); err != nil {
			t.Error(err)
		}
		server.Wait(time.Minute)
	})
	return server
}

func find(t *testing.T, env userenv.Env, name, project string) Record {
	t.Helper()
	record, err := Find(env, name, project)
	if err != nil {
		t.Fatal(err)
	}
	return record
}

func TestNames(t *testing.T) {
	for project, want := range map[string]string{
		"/a/My Project!":                 `^my-project-\w{4}$`,
		"/a/проект":                      `^sandbox-\w{4}$`,
		"/a/" + strings.Repeat("x", 200): `^x{20}-\w{4}$`,
	} {
		if name := makeName(project); !regexp.MustCompile(want).MatchString(name) || CheckName(name) != nil {
			t.Errorf("%q is named %q", project, name)
		}
	}
	for _, name := range []string{"", "-flag", ".hidden", "a/b", "a b", "é", "a\n", strings.Repeat("x", maxName+1)} {
		if CheckName(name) == nil {
			t.Errorf("%q is accepted", name)
		}
	}
}

func TestANameHasOneHolderAtATime(t *testing.T) {
	env := newUser(t)
	var holders, turns atomic.Int32
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			for range 100 {
				claim, err := NewClaim(env, "web", "/p", "")
				if err != nil {
					if !strings.Contains(err.Error(), "running already") {
						t.Error(err)
					}
					continue
				}
				turns.Add(1)
				if holders.Add(1) > 1 {
					t.Error("two hold the name")
				}
				err = claim.publish()
				holders.Add(-1)
				if err := errors.Join(err, claim.Release()); err != nil {
					t.Error(err)
				}
			}
		})
	}
	if group.Wait(); turns.Load() == 0 {
		t.Error("nobody got the name")
	}
}

func TestFind(t *testing.T) {
	env := newUser(t)
	serve(t, env, "first", "/p\xff")
	serve(t, env, "second", "/p\xff")
	serve(t, env, "other", "/q")
	if got := find(t, env, "", "/p\xff").Name; got != "second" {
		t.Errorf("the project's latest is %q", got)
	}
	for _, name := range []string{"", "third", "../run/first"} {
		if _, err := Find(env, name, "/r"); !strings.Contains(fault.Remedy(err), "other, second, first") {
			t.Errorf("Find(%q): %v, with remedy %q", name, err, fault.Remedy(err))
		}
	}
}

func TestExchanges(t *testing.T) {
	t.Run("with this build", func(t *testing.T) { exchanges(t, "") })
	t.Run("with another", func(t *testing.T) { exchanges(t, "-other") })
}

func exchanges(t *testing.T, differing string) {
	env := newUser(t)
	server := serve(t, env, "web", "/p")
	server.Handle("twice", Answer(func(text string) (string, error) { return text + text, nil }))
	server.Handle("fail", func(*Stream) error { return &fault.Error{Cause: "cause", Remedy: "remedy", Code: 124} })
	server.Handle("count", func(s *Stream) error { return errors.Join(s.Send(1), s.Send(2, os.Stdin)) })
	record := find(t, env, "web", "")
	record.Build += differing

	var reply string
	text := strings.Repeat("not UTF-8: \xff", 99999)
	if err := record.Call("twice", text, &reply); err != nil || reply != text+text {
		t.Errorf("got %d bytes and %v", len(reply), err)
	}
	if err := record.Call("fail", nil, nil); fault.Code(err) != 124 || err.Error() != "cause" || fault.Remedy(err) != "remedy" {
		t.Errorf("the error came out as %#v", err)
	}
	if err := record.Call("unknown", nil, nil); err == nil || !strings.Contains(err.Error(), `"unknown"`) {
		t.Errorf("an unknown request gave %v", err)
	}
	stream, err := record.Open("count", nil)
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Close()
	var a, b int
	if err := errors.Join(stream.Receive(&a), stream.Receive(&b)); err != nil || a != 1 || b != 2 || len(stream.Files()) != 1 {
		t.Errorf("got %d, %d and %v", a, b, err)
	}
	// Another release could not read an answer in this build's own form.
	if want := differing == "" && runtime.GOOS == "linux"; stream.decoder.SameBuild() != want {
		t.Errorf("the answer came in the bare form: %t", !want)
	}
	if err := stream.Receive(nil); !errors.Is(err, io.EOF) {
		t.Errorf("the stream ended with %v", err)
	}
}

func TestStoredRecords(t *testing.T) {
	fixture, err := os.ReadFile("testdata/record-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	env := newUser(t)
	hold := func(name, text string) *Claim {
		claim, err := NewClaim(env, name, "", "")
		if err == nil {
			_, err = claim.file.WriteString(text)
		}
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = claim.file.Close() })
		return claim
	}
	hold("web", string(fixture))
	if got := find(t, env, "", "/srv/site"); got.Name != "web" || got.Program != "claude" || got.PID != 4242 || got.Started.Year() != 2026 {
		t.Errorf("the fixture reads as %+v", got)
	}
	newer := hold("newer", `{"version": 2, "pid": "changed"}`)
	if _, err := find(t, env, "newer", "").Open("any", nil); err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Errorf("a newer record gave %v", err)
	}

	// Only a record whose lock has gone is swept.
	hold("starting", "")
	if err := newer.file.Close(); err != nil {
		t.Fatal(err)
	}
	for _, dryRun := range []bool{true, false} {
		if dead, err := Sweep(env, dryRun); err != nil || strings.Join(dead, " ") != "newer" {
			t.Errorf("Sweep(dry run %v) = %q, %v", dryRun, dead, err)
		}
	}
	if left, _ := recordNames(env); strings.Join(left, " ") != "starting web" {
		t.Errorf("%q are left", left)
	}
}
