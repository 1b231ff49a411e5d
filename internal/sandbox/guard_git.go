package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"paddock/internal/boundary"
	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/guard"
	"paddock/internal/journal"
	"paddock/internal/observe"
	"paddock/internal/plan"
	"paddock/internal/probe"
)

// Git saves its configuration by renaming config.lock onto it, which the cover
// refuses. So inside, `git` is a script that starts the real one under a filter
// that shows the supervisor its renames, and the supervisor makes that one for it
// if the guard agrees. A git that is started any other way meets the cover.
const (
	// GitRole is what the binary is called when it starts git so.
	GitRole = "paddock-git"
	// gitQuestion offers a filter's listener over WhySocket.
	gitQuestion = "git"
	// maxGits bounds the listeners that are served at once.
	maxGits = 32

	gitScript = `#!/bin/sh
# Paddock's git, which lets git save harmless settings in a protected .git/config.
case $1 in
status | diff | log | show | rev-parse | ls-files | cat-file | add | grep | blame | --version) exec GIT "$@" ;;
rev-list | ls-tree | for-each-ref | show-ref | symbolic-ref | merge-base | describe | check-ignore | diff-*) exec GIT "$@" ;;
# A hard link would date the source's objects as if the sandbox had written them.
clone) shift && exec GIT clone --no-hardlinks "$@" ;;
esac
exec ROLE GIT "$@"
`
)

// wrapGit stands the script in for git.
func (s *Sandbox) wrapGit(extras *plan.Extras, host *probe.Host) {
	p := s.Policy()
	_, observes := s.instance.(boundary.Observer)
	self, err := os.Executable()
	// A copy without credentials stands over a file that git must not save from it.
	redacted := slices.ContainsFunc(extras.Steps, func(step plan.Step) bool { return step.Target == filepath.Join(s.guard.repo.CommonDir, "config") })
	if !observes || err != nil || redacted || s.Stage || s.guard.repo.Top == "" || !s.writesProject() || p.Filesystem.AllowGitConfig.Value ||
		len(p.Process.AllowExec)+len(p.Process.DenyExec) > 0 {
		return
	}
	dirs := probe.PathDirs(s.Env)
	i := slices.IndexFunc(dirs, func(dir string) bool { return host.Is(dir+"/git", plan.Regular) })
	if i < 0 {
		return
	}
	const dir = plan.RunDir + "/git-bin"
	git := dirs[i] + "/git"
	script := plan.Step{Op: plan.File, Target: dir + "/git", Mode: 0o755, Why: "git, able to save harmless settings"}
	// The system's git has a second copy, so the script can take its very place,
	// where a login shell's PATH finds it too.
	copies := []string{"/usr/lib/git-core/git", "/usr/libexec/git-core/git"}
	if n := host.Node(git); n.Path == "/usr/bin/git" {
		if i := slices.IndexFunc(copies, func(c string) bool { return host.Is(c, plan.Regular) && host.Node(c).Path == c }); i >= 0 {
			git, script.Target, script.ReadOnly = copies[i], n.Path, true
		}
	}
	if !script.ReadOnly {
		search, set := extras.Env["PATH"]
		if !set {
			search = s.Env.Get("PATH")
		}
		extras.Env["PATH"] = dir + ":" + search
	}
	script.Data = []byte(strings.NewReplacer("GIT", fault.ShellWord(git), "ROLE", dir+"/"+GitRole).Replace(gitScript))
	extras.Steps = append(extras.Steps, script, plan.Step{Op: plan.Link, Source: self, Target: dir + "/" + GitRole})
}

// RunGit becomes the git that argv names. It returns only if that cannot be started.
func RunGit(argv []string) error {
	if len(argv) == 0 {
		return fault.New(GitRole+" was given no git to start", "run `git`")
	}
	// The filter is this thread's, so the exec must be too.
	runtime.LockOSThread()
	if conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: WhySocket}); err == nil {
		offerRenames(conn)
		_ = conn.Close()
	}
	return fault.Wrap(syscall.Exec(argv[0], argv, os.Environ()), "cannot start "+argv[0], "check that git is installed") //nolint:gosec // inside the sandbox
}

// offerRenames asks first, since under a filter that nobody serves every rename fails.
func offerRenames(conn *net.UnixConn) {
	if json.NewEncoder(conn).Encode(Question{Kind: gitQuestion}) != nil {
		return
	}
	answer := []byte{1}
	if _, _ = conn.Read(answer); answer[0] != 0 {
		return
	}
	if listener, err := observe.InstallForRenames(); err == nil {
		_, _, _ = conn.WriteMsgUnix([]byte{0}, unix.UnixRights(listener), nil)
	}
}

// serveGit takes a listener from inside, and serves it until its last process ends.
func (s *Sandbox) serveGit(conn net.Conn) {
	if s.guard.gits.Add(1) > maxGits {
		s.guard.gits.Add(-1)
		return
	}
	stop, stopper, err := os.Pipe()
	if err != nil {
		s.guard.gits.Add(-1)
		return
	}
	done := s.guard.HearGit()
	listener := receiveListener(conn)
	go func() {
		if listener != nil {
			cancel := context.AfterFunc(s.ctx, func() { _ = stopper.Close() })
			observe.Answer(listener, stop, s.saveForGit)
			cancel()
		}
		_, _, _ = listener.Close(), stop.Close(), stopper.Close()
		done()
		s.guard.gits.Add(-1)
	}()
}

func receiveListener(conn net.Conn) (listener *os.File) {
	local, ok := conn.(*net.UnixConn)
	if !ok {
		return nil
	}
	_, _ = local.Write([]byte{0})
	rights := make([]byte, unix.CmsgSpace(4))
	_, size, _, _, _ := local.ReadMsgUnix(make([]byte, 1), rights)
	messages, _ := unix.ParseSocketControlMessage(rights[:max(size, 0)])
	for _, message := range messages {
		fds, _ := unix.ParseUnixRights(&message)
		for _, fd := range fds {
			if f := os.NewFile(uintptr(fd), "git's renames"); listener == nil && observe.IsListener(f) {
				listener = f
			} else {
				_ = f.Close()
			}
		}
	}
	return listener
}

// saveForGit takes the target of a rename only as a hint of which file to look at.
func (s *Sandbox) saveForGit(rename observe.Access) observe.Outcome {
	if base := filepath.Base(rename.UnsafePath); base != "config" && base != "config.worktree" {
		return observe.Outcome{}
	}
	path := fsutil.Resolve(rename.UnsafePath)
	s.readRemotes()
	save, err := s.guard.SaveConfig(path)
	if errors.Is(err, guard.ErrNotCovered) {
		return observe.Outcome{}
	}
	if err == nil && save.View != nil {
		s.guard.saidHusky.Do(func() {
			s.notef("husky's hooks are on in this sandbox only; to have them outside, read .husky and run its install step there")
		})
		err = s.instance.Mount([]plan.Step{{Op: plan.File, Target: path, Data: save.View, ReadOnly: true, Why: "git's settings, with husky's hooks"}})
	}
	if err != nil {
		return observe.Outcome{Answered: true, Errno: unix.EPERM}
	}
	for _, address := range save.Remotes {
		if plan.HasPassword(address) {
			address = "an address with a password"
		}
		s.warnf("the sandbox has added a remote to %s: %s", s.Env.Tilde(path), address)
	}
	s.record(journal.Event{Kind: journal.KindProtected, Decision: journal.Allow, Target: path, Rule: "only inert git settings changed", Detail: "saved"})
	return observe.Outcome{Answered: true}
}
