package sandbox

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"paddock/internal/config"
	"paddock/internal/fsutil"
	"paddock/internal/plan"
	"paddock/internal/policy"
	"paddock/internal/profile"
)

// PolicyOptions chooses the layers of the policy.
type PolicyOptions struct {
	// Profile names the agent's profile; empty means the command's.
	Profile     string
	PolicyFiles []string
	PolicyFlags []config.Flag
	// ExtraLayers are documents that the caller made.
	ExtraLayers []config.Extra
	// Standalone leaves out the profile, the built-in hosts, and the user's and
	// the project's files.
	Standalone bool
}

type policyPart struct {
	// profile is nil unless the command is a known agent.
	profile *profile.Profile
	loaded  *config.Loaded
}

// LoadPolicy returns the policy that a sandbox with these options would start
// with. It starts nothing and says nothing.
func LoadPolicy(options Options) (*config.Loaded, error) {
	options.Stderr = nil
	s := newSandbox(context.Background(), options)
	defer s.end(nil)
	err := s.do(s.findProject, s.loadPolicy)
	return s.layers.loaded, err
}

func (s *Sandbox) loadPolicy() error {
	request, err := s.policyRequest()
	if err != nil {
		return err
	}
	loaded, err := config.Load(request)
	if err != nil {
		return err
	}
	s.layers.loaded = loaded
	s.current.Store(loaded.Policy)
	for _, notice := range slices.Concat(loaded.Notices(), loaded.Advice()) {
		s.notef("%s", notice)
	}
	s.noteStrayPolicy()
	s.protectPolicyFiles()
	return nil
}

func (s *Sandbox) policyRequest() (request config.Request, err error) {
	request = config.Request{
		Env: s.Env, Project: s.Project, Standalone: s.Standalone,
		Files: s.PolicyFiles, Flags: s.PolicyFlags, Extra: s.ExtraLayers,
	}
	if s.Standalone {
		return request, nil
	}
	if len(s.Command) > 0 {
		request.Command = s.Command[0]
	}
	if request.Profile, err = config.PickProfile(s.Profile, request.Command); err != nil {
		return request, err
	}
	s.layers.profile = request.Profile
	connected, err := s.hostingLayer()
	request.Extra = slices.Concat(s.agentLayers(), connected, request.Extra)
	return request, err
}

// noteStrayPolicy names the files that their authors would take to be in force.
func (s *Sandbox) noteStrayPolicy() {
	if s.Standalone {
		return
	}
	for _, notice := range config.MisnamedOwn(s.Env) {
		s.warnf("%s", notice)
	}
	if s.Env.Dir == s.Project {
		return
	}
	stray := filepath.Join(s.Env.Dir, config.ProjectName)
	inUse := slices.ContainsFunc(s.layers.loaded.Files, func(file config.File) bool { return file.Path == stray })
	if _, err := os.Lstat(stray); err == nil && !inUse {
		s.warnf("./%s is not read: a project's policy lies at its top, %s; move it there or add --policy %[1]s",
			config.ProjectName, s.Env.Tilde(s.Project))
	}
}

// protectPolicyFiles keeps a sandbox from writing the policy of a later one.
// That includes other agents' files, where they are links into a writable place.
func (s *Sandbox) protectPolicyFiles() {
	var paths []string
	for _, file := range s.layers.loaded.Files {
		paths = append(paths, file.Path)
	}
	entries, _ := os.ReadDir(s.Env.ConfigDir()) // most users have no such folder
	for _, entry := range entries {
		if entry.Type()&os.ModeSymlink != 0 {
			paths = append(paths, filepath.Join(s.Env.ConfigDir(), entry.Name()))
		}
	}
	var done []string
	for _, path := range paths {
		name := filepath.Join(fsutil.Resolve(filepath.Dir(path)), filepath.Base(path))
		for _, each := range []string{name, fsutil.Resolve(path)} {
			if !slices.Contains(done, each) && s.mayBeWritable(each) {
				done = append(done, each)
				s.extras.Protected = append(s.extras.Protected, plan.Protected{Path: each, Why: "paddock reads it as policy"})
			}
		}
	}
}

func (s *Sandbox) mayBeWritable(path string) bool {
	if fsutil.Within(path, s.Env.ConfigDir()) {
		return false // it is never visible inside
	}
	return fsutil.Within(path, s.Project) || slices.ContainsFunc(s.Policy().Filesystem.AllowWrite, func(rule policy.PathRule) bool {
		return fsutil.Within(path, fsutil.Resolve(rule.Base()))
	})
}

// ReplaceHosts gives new connections a document's allowed and denied hosts, in
// place of those of its layer.
func (s *Sandbox) ReplaceHosts(doc *policy.Document) {
	s.changePolicy(func(p *policy.Policy) *policy.Policy {
		return p.WithHosts(doc.Layer, doc.Rules.Network.AllowedDomains, doc.Rules.Network.DeniedDomains)
	})
}
