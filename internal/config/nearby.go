package config

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"paddock/internal/fsutil"
	"paddock/internal/policy"
)

const skipElsewhere policy.SkipReason = "only the file at the top of the project can widen"

// nearby keeps a project's denials in force wherever in it a run starts. That
// takes in the repositories around the project: a sandbox can run `git init` in
// its start folder, and so choose what the next run takes for the project.
func (l *loader) nearby(r Request) error {
	for dir := r.Env.Dir; !fsutil.Within(r.Env.Home, dir) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		path := filepath.Join(dir, ProjectName)
		if r.Project == r.Env.Dir && dir == r.Project || absent(path) || l.seen[seenKey{policy.LayerFile, fsutil.Resolve(path)}] {
			continue
		}
		if !fsutil.Within(dir, r.Project) && !isOwnRepository(dir, r.Env.UID) {
			continue
		}
		there := r.Env
		there.Dir = dir
		found, err := ReadProject(there, dir)
		if err != nil {
			return err
		}
		for _, doc := range found.loader.documents {
			if doc.Untrusted = true; dir == r.Project {
				doc = l.newDenials(doc)
			} else {
				l.elsewhere = append(l.elsewhere, doc.Name)
			}
			l.documents = append(l.documents, doc)
		}
		for _, file := range found.loader.files {
			if file.Untrusted = true; dir != r.Project {
				l.files = append(l.files, file)
			}
		}
	}
	return nil
}

// isOwnRepository leaves out what another user has put in a folder such as /tmp.
func isOwnRepository(dir string, uid int) bool {
	info, err := os.Lstat(filepath.Join(dir, ".git"))
	if err != nil {
		return false
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == uid
}

// newDenials returns the paths that doc denies and no document so far does.
func (l *loader) newDenials(doc *policy.Document) *policy.Document {
	only := func(list func(*policy.Document) []policy.PathRule) []policy.PathRule {
		known := map[policy.PathRule]bool{}
		for _, earlier := range l.documents {
			for _, rule := range list(earlier) {
				known[rule] = true
			}
		}
		return slices.DeleteFunc(list(doc), func(rule policy.PathRule) bool { return known[rule] })
	}
	fresh := &policy.Document{Name: doc.Name, Layer: doc.Layer, Untrusted: true}
	fresh.Rules.Filesystem.DenyRead = only(func(d *policy.Document) []policy.PathRule { return d.Rules.Filesystem.DenyRead })
	fresh.Rules.Filesystem.DenyWrite = only(func(d *policy.Document) []policy.PathRule { return d.Rules.Filesystem.DenyWrite })
	return fresh
}
