package sandbox

import (
	"os"
	"strings"

	"paddock/internal/boundary"
	"paddock/internal/fault"
	"paddock/internal/gitconfig"
	"paddock/internal/gitrepo"
	"paddock/internal/userenv"
)

// prepareAccount tells programs inside who they are, under process.user.
func (s *Sandbox) prepareAccount() error {
	if s.Policy().Process.User.Value == "" {
		return nil
	}
	other, ok := s.instance.(boundary.Other)
	if !ok {
		return fault.New("the "+s.wall.Name+" boundary cannot honour process.user", "do without it, or use --boundary native")
	}
	s.extras.Env["USER"], s.extras.Env["LOGNAME"] = other.Account().Name, other.Account().Name
	// /dev/stdin opens a pipe anew, which only its owner may. One with no name can
	// be reached only by those who hold it, so this lets nobody else in.
	if name, _ := os.Readlink("/proc/self/fd/0"); strings.HasPrefix(name, "pipe:") {
		_ = os.Stdin.Chmod(0o604) // another user's stays closed, as it is outside
	}
	return nil
}

// userInside is the user, with the ids that commands have.
func (s *Sandbox) userInside() userenv.Env {
	user := s.Env
	if other, ok := s.instance.(boundary.Other); ok {
		user.UID, user.GID = other.Account().UID, other.Account().GID
	}
	return user
}

// excuseOwners keeps git from taking every file for changed: its index records
// each one's owner, who seems to be another inside.
func (s *Sandbox) excuseOwners(git *gitconfig.Settings) {
	if s.Policy().Process.User.Value != "" {
		git.Override(gitrepo.Config{{Section: "core", Name: "checkstat", Value: "minimal"}})
	}
}
