package remote

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"paddock/internal/gitconfig"
	"paddock/internal/gitrepo"
	"paddock/internal/probe"
	"paddock/internal/remote/parcel"
)

// item is a path that is to be sent.
type item struct {
	parcel.Entry
	info fs.FileInfo
	// content, if set, is sent in place of the file's.
	content []byte
}

// listing is the project as a sandbox may have it.
type listing struct {
	*Job
	root *os.Root
	// kept are sent though they are ignored: what git tracks, what a rule names, and their folders.
	kept map[string]bool

	items  []item
	size   int64
	hidden []string
}

func (j *Job) list(root *os.Root) (*listing, error) {
	l := &listing{Job: j, root: root, kept: map[string]bool{}}
	l.keep(j.relative(j.Env.Dir))
	for _, rule := range slices.Concat(j.Policy.Filesystem.AllowRead, j.Policy.Filesystem.AllowWrite) {
		l.keep(j.relative(rule.Base()))
	}
	return l, l.walk("", ignores{}.with("", settingsAt(j.Env, j.Project).excludes()), false)
}

// relative returns a path from the top of the project, or "." if it is not below that.
func (j *Job) relative(file string) string {
	if rest, ok := strings.CutPrefix(file, j.Project+"/"); ok {
		return rest
	}
	return "."
}

func (l *listing) keep(name string) {
	for ; name != "." && name != "/" && !l.kept[name]; name = path.Dir(name) {
		l.kept[name] = true
	}
}

// named reports whether a rule of the user's asks for a path, and is not just about all of the project.
func (l *listing) named(full string) bool {
	for _, rule := range slices.Concat(l.Policy.Filesystem.AllowRead, l.Policy.Filesystem.AllowWrite) {
		if rule.Covers(full) && !rule.Covers(l.Env.Dir) {
			return true
		}
	}
	return false
}

// walk lists dir, which is "" or ends in a slash.
func (l *listing) walk(dir string, rules ignores, ignored bool) error {
	top := filepath.Join(l.Project, dir)
	entries, err := os.ReadDir(top)
	if err != nil {
		return err
	}
	inGit := strings.Contains("/"+dir, "/.git/")
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == ".git" }) && !inGit {
		rules = l.enterRepository(dir, rules)
	}
	list, _ := gitrepo.ReadFile(top+"/.gitignore", gitrepo.MaxConfig)
	rules = rules.with(dir, list)
	for _, entry := range entries {
		name, full := dir+entry.Name(), filepath.Join(top, entry.Name())
		left := !inGit && (ignored || entry.Name() != ".git" && rules.match(name, entry.IsDir())) && !l.named(full)
		readable := l.Readable(full)
		if !readable {
			l.hidden = append(l.hidden, full)
		}
		// A hidden folder may hold a path that a longer rule shows.
		if left && !l.kept[name] || !readable && (!entry.IsDir() || !l.kept[name]) || entry.Name() == ".git" && !l.holdsGit(full) {
			continue
		}
		err := l.add(name, inGit)
		if err == nil && entry.IsDir() {
			err = l.walk(name+"/", rules, left)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// enterRepository notes what is tracked, and returns the lists that apply in it.
func (l *listing) enterRepository(dir string, outer ignores) ignores {
	repo, ok := gitrepo.At(filepath.Join(l.Project, dir))
	if !ok {
		return outer
	}
	index, _ := gitrepo.ReadFile(repo.GitDir+"/index", gitrepo.MaxIndex)
	// A new repository has no index.
	_ = gitrepo.WalkIndex(index, gitrepo.HashSize(repo.CommonDir), func(e gitrepo.IndexEntry) { l.keep(dir + string(e.UnsafePath)) })
	exclude, _ := gitrepo.ReadFile(repo.CommonDir+"/info/exclude", gitrepo.MaxConfig)
	return ignores{}.with(dir, settingsAt(l.Env, filepath.Join(l.Project, dir)).excludes()).with(dir, exclude)
}

// holdsGit reports whether a .git leads to a folder that is sent too.
func (l *listing) holdsGit(dotGit string) bool {
	dir, ok := gitrepo.Follow(dotGit)
	if ok && l.relative(dir) == "." {
		l.Notef("%s is not sent, so git does not work there: its folder lies outside the project", l.Env.Tilde(dotGit))
		return false
	}
	return true
}

func (l *listing) add(name string, inGit bool) error {
	info, err := l.root.Lstat(name)
	if err != nil {
		return err
	}
	e, travels, err := parcel.Describe(l.root, name, info)
	if err != nil || !travels {
		return err
	}
	it := item{Entry: e, info: info}
	if inGit && strings.HasPrefix(path.Base(name), "config") && e.Mode.IsRegular() {
		if step, secret := gitconfig.Redact(probe.NewHost(), filepath.Join(l.Project, name)); secret {
			it.content, it.Size = append([]byte{}, step.Data...), int64(len(step.Data))
		}
	}
	l.items, l.size = append(l.items, it), l.size+it.Size
	return nil
}

// pack writes the parcel, and returns the marks of what it holds.
func (l *listing) pack(to io.Writer, read io.Writer) ([]parcel.Mark, error) {
	marks, w := make([]parcel.Mark, 0, len(l.items)), parcel.NewWriter(to)
	for _, it := range l.items {
		mark, err := l.packItem(w, it, read)
		if err != nil {
			return nil, err
		}
		marks = append(marks, mark)
	}
	return marks, w.Close()
}

func (l *listing) packItem(w *parcel.Writer, it item, read io.Writer) (parcel.Mark, error) {
	var content io.Reader = bytes.NewReader(it.content)
	if it.Mode.IsRegular() && it.content == nil {
		file, err := parcel.Open(l.root, it.Path, it.info)
		if err != nil {
			return parcel.Mark{}, err
		}
		defer file.Close()
		content = file
	}
	return w.Add(it.Entry, io.TeeReader(content, read))
}
