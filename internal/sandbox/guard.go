package sandbox

import (
	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/gitrepo"
	"paddock/internal/plan"
	"paddock/internal/userenv"
)

type guardPart struct {
	// repo is the zero value where the project is a plain folder.
	repo gitrepo.Repo
}

// ProjectOf returns the repository that holds the start folder, or that folder.
func ProjectOf(env userenv.Env) string {
	if repo, ok := gitrepo.Find(env); ok {
		return repo.Top
	}
	return env.Dir
}

func (s *Sandbox) findProject() error {
	s.Project = s.Env.Dir
	if repo, ok := gitrepo.Find(s.Env); ok {
		s.Project, s.guard.repo = repo.Top, repo
	}
	return nil
}

// outerGitDir returns the project's git folder if the start folder does not hold it.
func (s *Sandbox) outerGitDir() (string, bool) {
	repo := s.guard.repo
	return repo.CommonDir, repo.Top != "" && !repo.Unproven && !fsutil.Within(repo.CommonDir, s.Env.Dir) &&
		!fsutil.Within(s.Env.Home, repo.CommonDir)
}

// prepareGuard adds git's folders and the protected files to s.extras. It
// changes nothing on the disk.
func (s *Sandbox) prepareGuard() error {
	repo := s.guard.repo
	if dir, ok := s.outerGitDir(); ok {
		s.extras.Steps = append(s.extras.Steps, plan.Step{Op: plan.Bind, Source: dir, Target: dir, Why: "the project's git folder"})
	}
	if repo.Unproven {
		dir := s.Env.Tilde(repo.CommonDir)
		s.notef("%s is not shown: the project points at it, but it does not point back; if it is this project's, add --allow-write %s",
			dir, fault.ShellWord(dir))
	}
	return nil
}

func (s *Sandbox) startGuard() error { return nil }

// guardFolder starts to guard a folder that is about to become writable, and
// returns the protected files in it.
func (s *Sandbox) guardFolder(string) ([]plan.Protected, error) { return nil, nil }
