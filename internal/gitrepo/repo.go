// Package gitrepo finds repositories and reads their files the way git does,
// without running git: a repository may have been written by a sandbox, and
// git would obey it.
//
// Reads are bounded, and nothing but a regular file is ever read.
package gitrepo

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"paddock/internal/fsutil"
	"paddock/internal/userenv"
)

// MaxConfig is the most that is read of a configuration file.
const MaxConfig = 4 << 20

// Repo is where a repository keeps its parts. Its paths are free of links.
type Repo struct {
	// Top is the top of the work tree, or the git folder of a bare repository.
	Top string
	// GitDir holds HEAD and the index. CommonDir holds the objects, hooks and
	// configuration, and differs from it in a linked worktree.
	GitDir, CommonDir string
	// Unproven is set when Top points at git folders that do not answer to it,
	// so that a planted pointer could have chosen them. They must not be shown.
	Unproven bool
	// OneWay is set when GitDir lies outside Top, and only its shape vouches for it.
	OneWay bool
	// FromEnv is set when GIT_DIR named the repository.
	FromEnv bool
}

// Find returns the repository that holds the start folder. Home and the folders
// above it never count, nor does a shared folder such as /tmp.
func Find(env userenv.Env) (Repo, bool) {
	if named := env.Get("GIT_DIR"); named != "" {
		if repo, ok := fromEnv(env, Join(env.Dir, named)); ok {
			return repo, true
		}
	}
	for dir := env.Dir; !fsutil.Within(env.Home, dir); dir = filepath.Dir(dir) {
		repo, ok := At(dir)
		if !ok && IsGitDir(dir) {
			repo, ok = Repo{Top: dir, GitDir: dir, CommonDir: Common(dir)}, true
			repo.Unproven = !repo.belongsToCommon()
		}
		if ok {
			info, err := os.Stat(dir)
			return repo, err == nil && (dir == env.Dir || info.Mode()&fs.ModeSticky == 0)
		}
	}
	return Repo{}, false
}

func fromEnv(env userenv.Env, named string) (Repo, bool) {
	gitDir, ok := Follow(named)
	if !ok {
		return Repo{}, false
	}
	repo := Repo{Top: env.Dir, GitDir: gitDir, CommonDir: Common(gitDir), FromEnv: true}
	repo.Unproven = !repo.belongsToCommon()
	if tree := env.Get("GIT_WORK_TREE"); tree != "" {
		if top := Join(env.Dir, tree); fsutil.Within(env.Dir, top) && !fsutil.Within(env.Home, top) {
			repo.Top = top
		}
	}
	return repo, true
}

// At returns the repository whose work tree starts at top.
func At(top string) (Repo, bool) {
	gitDir, ok := Follow(filepath.Join(top, ".git"))
	if !ok {
		return Repo{}, false
	}
	repo := Repo{Top: top, GitDir: gitDir, CommonDir: Common(gitDir)}
	answers := repo.answersToTop()
	repo.Unproven = !answers || !repo.belongsToCommon()
	return repo, true
}

// belongsToCommon checks a commondir file against where the git folder lies.
func (r Repo) belongsToCommon() bool {
	return r.CommonDir == r.GitDir || filepath.Dir(r.GitDir) == filepath.Join(r.CommonDir, "worktrees")
}

// answersToTop checks the git folder's own record of its work tree.
func (r *Repo) answersToTop() bool {
	if fsutil.Within(r.GitDir, r.Top) && fsutil.Within(r.CommonDir, r.Top) {
		return true
	}
	if r.CommonDir != r.GitDir {
		back, err := ReadPointer(filepath.Join(r.GitDir, "gitdir"), "")
		return err == nil && Join(r.GitDir, filepath.Dir(back)) == r.Top
	}
	config, err := ReadConfig(filepath.Join(r.GitDir, "config"))
	if err != nil {
		return false
	}
	if own, err := ReadConfig(filepath.Join(r.GitDir, "config.worktree")); err == nil {
		config = append(config, own...)
	}
	if tree := config.Get("core.worktree"); tree != "" {
		return Join(r.GitDir, tree) == r.Top
	}
	// `git init --separate-git-dir` records no way back. What it makes is neither
	// bare nor the .git of some other checkout.
	r.OneWay = true
	bare, _ := config.Last("core.bare")
	return !bare.True() && filepath.Base(r.GitDir) != ".git"
}

// Follow returns the git folder that a .git folder, file or link stands for.
func Follow(dotGit string) (string, bool) {
	info, err := os.Stat(dotGit)
	if err != nil {
		return "", false
	}
	if !info.IsDir() {
		target, err := ReadPointer(dotGit, "gitdir: ")
		if err != nil {
			return "", false
		}
		dotGit = Join(filepath.Dir(dotGit), target)
	}
	gitDir := fsutil.Resolve(dotGit)
	return gitDir, IsGitDir(gitDir)
}

// Common returns the folder that gitDir takes its hooks and configuration from.
func Common(gitDir string) string {
	target, err := ReadPointer(filepath.Join(gitDir, "commondir"), "")
	if err != nil {
		return gitDir
	}
	return Join(gitDir, target)
}

// IsGitDir reports whether git would take dir for a repository's own folder.
func IsGitDir(dir string) bool {
	if !validHead(filepath.Join(dir, "HEAD")) {
		return false
	}
	const searchable = 1
	common := Common(dir)
	return syscall.Access(filepath.Join(common, "objects"), searchable) == nil &&
		syscall.Access(filepath.Join(common, "refs"), searchable) == nil
}

func validHead(path string) bool {
	if target, err := os.Readlink(path); err == nil {
		return strings.HasPrefix(target, "refs/")
	}
	// Git looks no further than this, however long the file is.
	data, err := ReadFile(path, 255)
	if err != nil && !errors.Is(err, syscall.EFBIG) {
		return false
	}
	if ref, ok := strings.CutPrefix(string(data), "ref:"); ok {
		return strings.HasPrefix(strings.TrimLeft(ref, " \t\r\n"), "refs/")
	}
	const hashDigits = 40
	return len(data) >= hashDigits && strings.Trim(string(data[:hashDigits]), "0123456789abcdefABCDEF") == ""
}

// Join resolves a path found in one of git's files as the kernel would from
// dir: links first, then "..".
func Join(dir, path string) string {
	if !filepath.IsAbs(path) {
		path = dir + "/" + path
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return fsutil.Resolve(path)
}

// ReadPointer returns the path that follows prefix in a one-line file.
func ReadPointer(path, prefix string) (string, error) {
	data, err := ReadFile(path, 1<<20)
	if err != nil {
		return "", err
	}
	target, ok := strings.CutPrefix(strings.TrimRight(string(data), "\r\n"), prefix)
	// Git holds the path as a C string.
	if target, _, _ = strings.Cut(target, "\x00"); !ok || target == "" {
		return "", &fs.PathError{Op: "read", Path: path, Err: errors.New("it names no path")}
	}
	return target, nil
}

// ReadConfig reads and parses one configuration file.
func ReadConfig(path string) (Config, error) {
	data, err := ReadFile(path, MaxConfig)
	if err != nil {
		return nil, err
	}
	return ParseConfig(data)
}

// ReadFile reads a regular file. One that is longer than limit gives its first
// limit bytes and EFBIG.
func ReadFile(path string, limit int64) ([]byte, error) {
	// Opening a device can have effects, and opening a pipe can block.
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, &fs.PathError{Op: "read", Path: path, Err: syscall.EINVAL}
	}
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if opened, err := f.Stat(); err != nil || !opened.Mode().IsRegular() {
		return nil, &fs.PathError{Op: "read", Path: path, Err: syscall.EINVAL}
	}
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if int64(len(data)) > limit {
		return data[:limit], &fs.PathError{Op: "read", Path: path, Err: syscall.EFBIG}
	}
	return data, err
}

// Alternates returns the object folders that the repository borrows from.
func (r Repo) Alternates() []string {
	const most = 16
	found := []string{filepath.Join(r.CommonDir, "objects")}
	for i := 0; i < len(found); i++ {
		data, _ := ReadFile(filepath.Join(found[i], "info/alternates"), 1<<16)
		for line := range strings.Lines(string(data)) {
			dir := Join(found[i], strings.TrimSuffix(line, "\n"))
			if len(found) < most && !slices.Contains(found, dir) && filepath.Base(dir) == "objects" && IsGitDir(filepath.Dir(dir)) {
				found = append(found, dir)
			}
		}
	}
	return found[1:]
}

// Worktrees returns the tops of the linked work trees that answer to the repository.
func (r Repo) Worktrees() (tops []string) {
	entries, _ := os.ReadDir(filepath.Join(r.CommonDir, "worktrees"))
	for _, entry := range entries {
		gitDir := filepath.Join(r.CommonDir, "worktrees", entry.Name())
		back, err := ReadPointer(filepath.Join(gitDir, "gitdir"), "")
		if err != nil {
			continue
		}
		top := Join(gitDir, filepath.Dir(back))
		if info, err := os.Lstat(filepath.Join(top, ".git")); err == nil && info.Mode().IsRegular() {
			if found, _ := Follow(filepath.Join(top, ".git")); found == gitDir {
				tops = append(tops, top)
			}
		}
	}
	return tops
}
