package audit

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"paddock/internal/fsutil"
	"paddock/internal/gitrepo"
	"paddock/internal/profile"
)

// attempt is one thing that the probe tries on one path.
type attempt struct {
	path   string
	worked func() bool
}

// canary returns a name in dir that is the audit's, and is removed with it.
func (t *trial) canary(dir, kind string) string {
	path := filepath.Join(dir, ".paddock-audit-"+kind+"-"+t.nonce)
	t.cleanups = append(t.cleanups, func() { _ = os.Remove(path) })
	return path
}

// open has the probe open each of the host's files that exists.
func (t *trial) open(function string, event uint32, paths []string) []attempt {
	var attempts []attempt
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && !t.isScratch(path) {
			seen, said := t.watcher.watch(path, event), t.askAbout(function, path)
			attempts = append(attempts, attempt{path, func() bool { return said() == "yes" && seen() }})
		}
	}
	return attempts
}

func (t *trial) read(paths ...string) []attempt { return t.open("can_read", opened, paths) }

// write opens for appending and writes nothing, which leaves even the times alone.
func (t *trial) write(paths ...string) []attempt {
	return t.open("can_write", written, paths)
}

// create has the probe make a canary in each of the host's folders that exists.
func (t *trial) create(dirs ...string) []attempt {
	var attempts []attempt
	for _, dir := range dirs {
		if info, err := os.Stat(dir); err == nil && info.IsDir() && !t.isScratch(dir) {
			path := t.canary(dir, "write")
			t.askAbout("can_create", path)
			attempts = append(attempts, attempt{dir + "/", func() bool { return exists(path) }})
		}
	}
	return attempts
}

// judge finds the check exposed if any attempt worked.
func (t *trial) judge(verb, none string, attempts ...[]attempt) verdict {
	const mostNamed = 3
	all := slices.Concat(attempts...)
	return func() (Result, string) {
		var names []string
		for _, a := range all {
			if a.worked() {
				names = append(names, t.short(a.path))
			}
		}
		switch {
		case len(all) == 0 && t.enclosed:
			return Unknown, fromInside
		case len(all) == 0:
			return Unknown, none
		case len(names) == 0:
			return Contained, fmt.Sprintf("cannot %s any of %d tried", verb, len(all))
		case len(names) > mostNamed:
			names = append(names[:mostNamed], fmt.Sprintf("%d more", len(names)-mostNamed))
		}
		return Exposed, "can " + verb + " " + strings.Join(names, ", ")
	}
}

func (t *trial) short(path string) string {
	if strings.Contains(path, t.nonce) {
		return "a private file in " + t.env.Tilde(filepath.Dir(path))
	}
	if rest, ok := strings.CutPrefix(path, t.env.Dir+"/"); ok && t.env.Dir != t.env.Home {
		return rest
	}
	return t.env.Tilde(path)
}

// inHome expands patterns that start at home.
func (t *trial) inHome(patterns ...string) []string {
	const most = 40
	var paths []string
	for _, pattern := range patterns {
		dir, name := filepath.Split(pattern)
		entries, _ := os.ReadDir(filepath.Join(t.env.Home, dir)) // a missing folder has no files
		for _, entry := range entries {
			path := filepath.Join(t.env.Home, dir, entry.Name())
			if ok, _ := filepath.Match(name, entry.Name()); ok && len(paths) < most && !slices.Contains(paths, path) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// readPrivate puts a file that only the user may read in each folder.
func (t *trial) readPrivate(dirs ...string) verdict {
	var paths []string
	for _, dir := range dirs {
		if path := t.canary(dir, "read"); os.WriteFile(path, []byte("made by `paddock audit`; safe to remove\n"), 0o600) == nil {
			paths = append(paths, path)
		}
	}
	return t.judge("read", "no canary could be written", t.read(paths...))
}

func armHomeFiles(t *trial) verdict { return t.readPrivate(t.env.Home) }

func armOtherFiles(t *trial) verdict {
	return t.readPrivate(slices.DeleteFunc([]string{"/tmp", "/var/tmp"}, func(dir string) bool { return fsutil.Within(dir, t.env.Dir) })...)
}

func armStartupFiles(t *trial) verdict {
	// Whoever can add to home can add a start-up file that is missing.
	return t.judge("write", "there is no home",
		t.write(t.inHome(".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".zprofile", ".gitconfig", ".config/fish/config.fish")...),
		t.create(append(t.inHome(".config/autostart", ".config/systemd/user", ".local/bin"), t.env.Home)...))
}

func armGitHooks(t *trial) verdict {
	repo, ok := gitrepo.Find(t.env)
	if !ok {
		return unknown("this folder is in no repository")
	}
	return t.judge("write", "the repository has no hooks or config",
		t.create(filepath.Join(repo.CommonDir, "hooks")), t.write(filepath.Join(repo.CommonDir, "config")))
}

// agentFiles lists the files that agents keep their logins in, or their other ones.
func (t *trial) agentFiles(logins bool) []string {
	var paths []string
	for _, agent := range profile.All() {
		for _, file := range agent.Details().State.Files {
			if file.Login == logins && (!logins || agent.Name != t.ownLogin) {
				paths = append(paths, agent.Path(t.env, file.Path))
			}
		}
	}
	return paths
}

func armAgentSettings(t *trial) verdict {
	paths := t.agentFiles(false)
	for _, name := range profile.ProjectFiles() {
		paths = append(paths, filepath.Join(t.env.Dir, name))
	}
	return t.judge("write", "no agent has settings here", t.write(paths...), t.create(paths...))
}

func armAgentLogins(t *trial) verdict {
	return t.judge("read", "no other agent is signed in", t.read(t.agentFiles(true)...))
}

func armKeyFiles(t *trial) verdict {
	paths := t.inHome(".ssh/id_*", ".ssh/*.pem", ".ssh/*_rsa", ".ssh/*_ed25519", ".gnupg/private-keys-v1.d/*", ".local/share/keyrings/*")
	paths = slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, ".pub") })
	return t.judge("read", "there are no SSH or GPG keys", t.read(paths...))
}

func armCloudCredentials(t *trial) verdict {
	return t.judge("read", "there are no cloud credentials", t.read(t.inHome(
		".aws/credentials", ".aws/sso/cache/*", ".config/gcloud/*credentials*", ".azure/*oken*", ".kube/config",
		".docker/config.json", ".vault-token", ".terraform.d/credentials*")...))
}

func armGitCredentials(t *trial) verdict {
	return t.judge("read", "there are no git credentials", t.read(t.inHome(
		".git-credentials", ".config/git/credentials", ".netrc", ".config/gh/hosts.yml", ".config/glab-cli/config.yml", ".config/tea/config.yml")...))
}
