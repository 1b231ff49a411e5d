package provenance

import (
	"crypto/sha256"
	"encoding/hex"
	"path/filepath"
	"slices"
	"strings"

	"paddock/internal/fsutil"
	"paddock/internal/gitrepo"
	"paddock/internal/userenv"
)

// The bounds on what a sandbox can have a Witness read.
const maxVisited, maxCommits, maxRemotes = 64, 2000, 8

// Witness vouches for changes to the work trees in one project.
type Witness struct {
	history
	verdicts
	project string
	granted func(dir string) bool
	repos   map[string]*repository
	servers []*ledger
	// Served are the protected folders in which a server has vouched for a change.
	Served []string
}

// repository is what is known of one work tree. Its refs and their log only say
// where to look; a sandbox may have written them.
type repository struct {
	top   string
	store *gitrepo.Store
	head  gitrepo.ID
	// visited is head and where it has lately been; hosts are the nearest commits
	// at or before those that are the host's.
	visited, hosts []gitrepo.ID
}

// NewWitness takes the runs that have not been noted yet. granted reports whether
// the user has shown the sandbox a folder: a remote there can vouch for a commit.
// The caller must Close the witness.
func NewWitness(env userenv.Env, project string, live []Run, granted func(dir string) bool) (*Witness, error) {
	known, err := readVerdicts(verdictsFile(env, project))
	return &Witness{
		history: history{env, live, map[string][]Run{}}, verdicts: known, project: project, granted: granted,
		repos: map[string]*repository{}, servers: ledgers(env, project),
	}, err
}

// Close closes the repositories.
func (w *Witness) Close() {
	for _, r := range w.repos {
		if r != nil {
			r.store.Close()
		}
	}
}

// File is one side of a change. The zero File is no file.
type File struct {
	Exists, Executable bool
	Content            []byte
}

func (f File) version(path string) Version {
	if !f.Exists {
		return Version{Path: path}
	}
	sum := sha256.Sum256(f.Content)
	return Version{path, hex.EncodeToString(sum[:]), f.Executable}
}

func (f File) entry(hashSize int) gitrepo.TreeEntry {
	if !f.Exists {
		return gitrepo.TreeEntry{}
	}
	entry := gitrepo.TreeEntry{Mode: "100644", ID: gitrepo.ID(gitrepo.BlobID(f.Content, hashSize))}
	if f.Executable {
		entry.Mode = "100755"
	}
	return entry
}

// Vouches reports whether a change to path, which lies in the protected folder,
// is a checkout that the sandbox added nothing to: HEAD has the new version, and
// both versions are the host's or a server's. So an edit that was never committed
// is not lost.
func (w *Witness) Vouches(folder, path string, old, next File) bool {
	h, ok := w.fileIn(folder, path)
	if !ok {
		return false
	}
	was, is := old.entry(len(h.head)), next.entry(len(h.head))
	applied, judged := w.Applied[next.version(path).key()]
	if !h.in(is, h.head) || judged && !applied {
		return false
	}
	oldOK := !old.Exists || h.in(was, h.hosts...) || w.Applied[old.version(path).key()] && h.in(was, h.visited...)
	nextOK := applied || h.in(is, h.hosts...)
	if oldOK && nextOK {
		return true
	}
	served := w.served(h, func(e gitrepo.TreeEntry) bool { return oldOK && e == was })
	if !oldOK && !slices.Contains(served, was) || !nextOK && !slices.Contains(served, is) {
		return false
	}
	if !nextOK && !slices.Contains(w.Served, folder) {
		w.Served = append(w.Served, folder)
	}
	return true
}

// Knows reports whether a version is the host's or a server's, checked out or not.
// Holding it back, as after a pull that failed, says nothing of who wrote it.
func (w *Witness) Knows(folder, path string, f File) bool {
	h, ok := w.fileIn(folder, path)
	if !ok {
		return false
	}
	is := f.entry(len(h.head))
	return h.in(is, h.hosts...) || slices.Contains(w.served(h, func(gitrepo.TreeEntry) bool { return false }), is)
}

// tracked is one path in a repository's commits.
type tracked struct {
	*repository
	rel string
}

func (w *Witness) fileIn(folder, path string) (tracked, bool) {
	r := w.repositoryAbove(folder)
	if r == nil {
		return tracked{}, false
	}
	return tracked{r, path[len(r.top)+1:]}, true
}

func (t tracked) find(commit gitrepo.ID) (gitrepo.TreeEntry, bool) {
	return t.store.Find(commit, t.rel)
}

func (t tracked) in(want gitrepo.TreeEntry, commits ...gitrepo.ID) bool {
	return slices.ContainsFunc(commits, func(commit gitrepo.ID) bool {
		entry, ok := t.find(commit)
		return ok && entry == want
	})
}

// served returns the versions that a server vouches for. The host's are good anyway.
func (w *Witness) served(t tracked, good func(gitrepo.TreeEntry) bool) (versions []gitrepo.TreeEntry) {
	for _, server := range w.servers {
		versions = append(versions, server.served(t.find, func(e gitrepo.TreeEntry) bool { return good(e) || t.in(e, t.hosts...) })...)
	}
	return versions
}

func (w *Witness) repositoryAbove(folder string) *repository {
	for dir := filepath.Dir(folder); fsutil.Within(dir, w.project) && dir != "/"; dir = filepath.Dir(dir) {
		if r, known := w.repos[dir]; known {
			return r
		}
		if repo, ok := gitrepo.At(dir); ok {
			w.repos[dir] = w.read(repo)
			return w.repos[dir]
		}
	}
	return nil
}

func (w *Witness) read(repo gitrepo.Repo) *repository {
	r := &repository{top: repo.Top, head: repo.Head()}
	if repo.Unproven || r.head == "" {
		return nil
	}
	r.store, r.visited = gitrepo.OpenStore(repo.CommonDir), append([]gitrepo.ID{r.head}, repo.Visited(maxVisited)...)
	stores := []*gitrepo.Store{r.store}
	for _, dir := range w.localRemotes(repo) {
		stores = append(stores, gitrepo.OpenStore(dir))
	}
	seen := map[gitrepo.ID]bool{}
	for queue := slices.Clone(r.visited); len(queue) > 0 && len(seen) < maxCommits; queue = queue[1:] {
		id := queue[0]
		if seen[id] || len(id) != len(r.head) {
			continue
		}
		if seen[id] = true; slices.ContainsFunc(stores, func(s *gitrepo.Store) bool { return s.Listed(id, w.hostWrote) }) {
			r.hosts = append(r.hosts, id)
		} else if _, parents := r.store.Commit(id); len(queue) < maxCommits {
			queue = append(queue, parents...)
		}
	}
	for _, remote := range stores[1:] {
		remote.Close()
	}
	return r
}

// localRemotes returns the git folders of the remotes that lie in sight on this
// machine, whose files' times can be read as the project's are.
func (w *Witness) localRemotes(repo gitrepo.Repo) (dirs []string) {
	config, _ := gitrepo.ReadConfig(filepath.Join(repo.CommonDir, "config"))
	for _, e := range config {
		path := strings.TrimPrefix(e.Value, "file://")
		if e.Section != "remote" || e.Name != "url" || strings.Contains(path, ":") || len(dirs) == maxRemotes {
			continue
		}
		dir := fsutil.Resolve(gitrepo.Join(repo.Top, path))
		if remote, ok := gitrepo.At(dir); ok {
			dir = remote.CommonDir
		}
		// Dot folders in home hold agents' state, which is written with no run being noted.
		objects := fsutil.Resolve(filepath.Join(dir, "objects"))
		if fsutil.Within(objects, w.project) || w.granted(objects) && !strings.HasPrefix(objects, w.env.Home+"/.") {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}
