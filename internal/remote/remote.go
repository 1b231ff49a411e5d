// Package remote is the boundary that is another machine. It sends the project to
// a paddockd, runs one command there, and brings the changes back as a stage. It
// uses only the server's public API.
//
// The server is trusted with the project and the secrets, and to enforce the
// network rules. It is not trusted with this machine: all that it answers is
// bounded, and lands only in the stage.
package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/gateway/intercept"
	"paddock/internal/gitrepo"
	"paddock/internal/guard"
	"paddock/internal/policy"
	"paddock/internal/terminal"
	"paddock/internal/userenv"
)

// lease is how long a sandbox runs without word from its client. It is then paused
// with its files, until they are fetched.
const lease = 2 * time.Minute

// Voice is how the user is told things. Both functions escape their text.
type Voice struct {
	Notef, Warnf func(format string, args ...any)
	Quiet        bool
}

// Job is one command, and all that has been decided about it.
type Job struct {
	Voice
	Env           userenv.Env
	Name, Project string
	Command       []string
	// Vars are set over the template's environment.
	Vars    map[string]string
	Policy  *policy.Policy
	Secrets []intercept.Secret
	// Readable says whether a path in the project may be sent.
	Readable func(file string) bool
	// Writable are the folders whose changes need no rule.
	Writable []string
}

// interruption is the cause of a context that a signal has ended.
type interruption struct{ signal syscall.Signal }

func (i interruption) Error() string { return i.signal.String() }

// interruptibly runs work until a signal asks this process to end.
func interruptibly(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	done := make(chan error, 1)
	go func() { done <- work(ctx) }()
	for signals := terminal.Catch(); ; {
		select {
		case signal := <-signals:
			if terminal.Ends(signal) {
				cancel(interruption{signal.(syscall.Signal)})
			}
		case err := <-done:
			if err != nil {
				return cmp.Or(context.Cause(ctx), err)
			}
			return nil
		}
	}
}

// Run runs the job on this process's streams.
func Run(ctx context.Context, j *Job) (terminal.Result, error) {
	s, err := j.check()
	if err != nil {
		return terminal.Result{}, err
	}
	var r *record
	err = interruptibly(ctx, func(ctx context.Context) (err error) {
		r, err = j.send(ctx, s)
		return err
	})
	if r != nil {
		defer r.close()
	}
	if err != nil {
		if r != nil {
			r.forget(ctx, j.Voice)
		}
		if stop, ok := errors.AsType[interruption](err); ok {
			return terminal.Signalled(stop.signal), nil
		}
		return terminal.Result{}, err
	}
	result, err := j.attach(ctx, r)
	if errors.Is(err, errLost) {
		return result, r.stranded(err)
	}
	return result, errors.Join(err, interruptibly(ctx, func(ctx context.Context) error { return r.collect(ctx, j.Voice) }))
}

func (j *Job) check() (*server, error) {
	s, err := serverOf(j.Env)
	switch {
	case err != nil:
		return nil, err
	case s.exposed && len(j.Secrets) > 0:
		return nil, fault.New(fmt.Sprintf("the secret %s would cross the network to %s in clear text", j.Secrets[0].Name, s.url),
			"use https, or a tunnel that ends at 127.0.0.1")
	case fsutil.Within(fsutil.Resolve(j.Env.StateDir()), j.Project):
		return nil, fault.New("paddock keeps staged changes inside this project", "set XDG_STATE_HOME to a folder outside it")
	case s.exposed:
		j.Warnf("the key and the project cross the network to %s in clear text", s.url)
	}
	texts := append([]string{j.relative(j.Env.Dir)}, j.Command...)
	for name, value := range j.Vars {
		texts = append(texts, name, value)
	}
	if slices.ContainsFunc(texts, func(text string) bool { return !utf8.ValidString(text) }) {
		return nil, fault.New("the command, a variable or the start folder is not UTF-8, which is all that the server's API carries", "put the command in a script in the project")
	}
	return s, nil
}

// send makes the sandbox and puts the project in it. It returns any record that it has made.
func (j *Job) send(ctx context.Context, s *server) (*record, error) {
	started := time.Now()
	root, err := os.OpenRoot(j.Project)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	const unreadable, leaveOut = "cannot send the project", "try again, or leave that path out with --deny-read or .gitignore"
	l, err := j.list(root)
	if err != nil {
		return nil, fault.Wrap(err, unreadable, leaveOut)
	}
	for _, file := range l.hidden {
		if name := j.relative(file); l.kept[name] && j.Readable(filepath.Dir(file)) {
			j.Notef("%s is hidden, so git will take it for deleted there: commit other files by name", name)
		}
	}
	b, err := s.create(ctx, j.request())
	if err != nil {
		return nil, err
	}
	r, err := j.newRecord(b, started, l.hidden)
	if err != nil {
		return nil, errors.Join(err, b.kill(context.WithoutCancel(ctx)))
	}
	bar := j.newProgress("sending", l.size)
	parcelOut, parcelIn := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		var err error
		r.Sent, err = l.pack(parcelIn, bar)
		packed <- err
		parcelIn.CloseWithError(err)
	}()
	err = b.exchange(ctx, parcelOut, io.Discard, "unpack", r.Dir)
	_ = parcelOut.Close()
	packErr := <-packed
	bar.clear()
	switch {
	case packErr != nil && !errors.Is(packErr, io.ErrClosedPipe):
		return r, fault.Wrap(packErr, unreadable, leaveOut)
	case err != nil || packErr != nil:
		return r, fault.Wrap(cmp.Or(err, packErr), unreadable, "try again; the server must be a paddockd as new as this paddock, with room for "+size(l.size))
	}
	j.Notef("sent %d paths (%s) to %s", len(r.Sent), size(l.size), s.url)
	r.Ran = true
	return r, r.save()
}

func (j *Job) request() object {
	var secrets []object
	for _, each := range j.Secrets {
		var hosts []string
		for _, host := range each.Hosts {
			hosts = append(hosts, host.Text)
		}
		secret := object{"name": each.Name, "value": each.Value, "standIn": each.StandIn, "hosts": hosts, "dummy": each.Dummy}
		if !each.Until.IsZero() {
			secret["seconds"] = max(1, int(time.Until(each.Until).Seconds()))
		}
		secrets = append(secrets, secret)
	}
	// A server that does not know these fields refuses them, so no rule is dropped.
	return object{
		"templateID": cmp.Or(j.Env.Get(TemplateVar), "base"), "metadata": object{"paddock": j.Name}, "secrets": secrets,
		"network": object{"allowPublicTraffic": false, "policy": j.Policy.Portable()},
	}
}

// environment adds the user's name for git, unless the repository has its own.
func (j *Job) environment() map[string]string {
	vars, user := map[string]string{}, settingsAt(j.Env, j.Project)
	own, _ := gitrepo.ReadConfig(j.Project + "/.git/config")
	for key, suffix := range map[string]string{"user.name": "NAME", "user.email": "EMAIL"} {
		if value := user.Get(key); value != "" && own.Get(key) == "" {
			vars["GIT_AUTHOR_"+suffix], vars["GIT_COMMITTER_"+suffix] = value, value
		}
	}
	for name, value := range j.Vars {
		vars[name] = value
	}
	return vars
}

func (j *Job) newRecord(b *box, started time.Time, hidden []string) (*record, error) {
	files, folder := j.Policy.Filesystem, strings.TrimLeft(strings.ToValidUTF8(filepath.Base(j.Project), "_"), ".")
	literal := func(paths []string) (rules []policy.PathRule) {
		for _, file := range paths {
			rules = append(rules, policy.LiteralPath(file, policy.Origin{}))
		}
		return rules
	}
	r := &record{env: j.Env, box: b, stored: stored{
		Version: recordVersion, Server: b.url, Sandbox: b.ID, Name: j.Name, Project: fsutil.Name(j.Project), Started: started,
		Dir: path.Join("/home/user", cmp.Or(folder, "project")), Denials: guard.StoreRules(files.DenyWrite),
		Hidden: guard.StoreRules(slices.Concat(files.DenyRead, literal(hidden))), Writable: guard.StoreRules(slices.Concat(files.AllowWrite, literal(j.Writable))),
	}}
	r.path = filepath.Join(recordsDir(j.Env, j.Project), b.ID+".json")
	var err error
	if r.lock, err = fsutil.Lock(r.path + lockSuffix); err == nil {
		err = r.save()
	}
	if err != nil {
		return nil, err
	}
	r.release = b.hold()
	return r, nil
}
