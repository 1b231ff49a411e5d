package rig

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"paddock/internal/fsutil"
)

// Path makes a path absolute.
func (m *Machine) Path(path string) string {
	switch {
	case path == "~" || strings.HasPrefix(path, "~/"):
		return filepath.Join(m.Home, path[1:])
	case filepath.IsAbs(path):
		return path
	}
	return filepath.Join(m.Dir, path)
}

// change makes the folders above path, calls create, and gives all that is new
// to the user. It refuses the parts of the disk that are not the machine's own.
func (m *Machine) change(path string, create func(path string) error) string {
	m.t.Helper()
	path = m.Path(path)
	users := fsutil.Within(path, scratch) || fsutil.Within(path, "/tmp")
	if !users && !fsutil.Within(path, "/etc") && !fsutil.Within(path, "/run") {
		m.t.Fatalf("%s is on the real machine; tests write under Home, Elsewhere, /tmp, /etc and /run", path)
	}
	if !fsutil.Within(path, scratch) {
		m.needOwn("/etc, /run and /tmp")
	}
	own := func(path string) error {
		if !users || os.Getuid() != 0 {
			return nil
		}
		return os.Lchown(path, m.UID, m.GID)
	}
	m.Admin(func() error {
		if err := makeFolders(filepath.Dir(path), own); err != nil {
			return err
		}
		if err := create(path); err != nil {
			return err
		}
		return own(path)
	})
	return path
}

func makeFolders(dir string, own func(string) error) error {
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	if err := makeFolders(filepath.Dir(dir), own); err != nil {
		return err
	}
	return errors.Join(os.Mkdir(dir, 0o755), own(dir))
}

// Write writes a file in place, with the folders above it, and returns its
// absolute path. It belongs to the user, or under /etc and /run to the
// administrator: m.Write("/etc/paddock/policy.json", …) sets the machine's policy.
func (m *Machine) Write(path, content string) string {
	m.t.Helper()
	return m.WriteMode(path, content, 0o644)
}

// WriteMode is Write with a mode.
func (m *Machine) WriteMode(path, content string, mode fs.FileMode) string {
	m.t.Helper()
	return m.change(path, func(path string) error {
		return errors.Join(writeFile(path, content, mode), os.Chmod(path, mode))
	})
}

// writeFile keeps other tests from forking while the file is open. Their child
// would hold it open for writing, and running it would fail with ETXTBSY.
func writeFile(path, content string, mode fs.FileMode) error {
	if mode&0o111 != 0 {
		starting.Lock()
		defer starting.Unlock()
		// This one stops the forks that do not go through the rig.
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
	}
	return os.WriteFile(path, []byte(content), mode)
}

// Script writes a program. Without a "#!" line of its own, it is a shell script.
func (m *Machine) Script(path, text string) string {
	m.t.Helper()
	if !strings.HasPrefix(text, "#!") {
		text = "#!/bin/sh\n" + text + "\n"
	}
	return m.WriteMode(path, text, 0o755)
}

// Copy copies a file of the test process's, such as a program, onto the machine.
func (m *Machine) Copy(source, path string) string {
	m.t.Helper()
	info, err := os.Stat(source)
	m.check(err)
	content, err := os.ReadFile(source)
	m.check(err)
	return m.WriteMode(path, string(content), info.Mode().Perm()|0o444)
}

// Policy writes ~/.config/paddock/base.json, which every later sandbox reads.
func (m *Machine) Policy(json string) string {
	m.t.Helper()
	return m.Write("~/.config/paddock/base.json", json)
}

// Mkdir makes a folder and those above it, and returns its absolute path.
func (m *Machine) Mkdir(path string) string {
	m.t.Helper()
	return m.change(path, func(path string) error { return os.MkdirAll(path, 0o755) })
}

// Symlink makes path a link to target, replacing any file there. A target that
// starts with "~/" is made absolute; any other is kept as it is.
func (m *Machine) Symlink(target, path string) string {
	m.t.Helper()
	if strings.HasPrefix(target, "~/") {
		target = m.Path(target)
	}
	return m.change(path, func(path string) error {
		_ = os.Remove(path) // Symlink reports whatever is still in the way
		return os.Symlink(target, path)
	})
}

// Read returns a file's content. A missing file fails the test.
func (m *Machine) Read(path string) string {
	m.t.Helper()
	var content []byte
	m.Admin(func() (err error) {
		content, err = os.ReadFile(m.Path(path))
		return err
	})
	return string(content)
}

// Exists reports whether anything, a dangling link included, is at path.
func (m *Machine) Exists(path string) bool {
	return m.kernel.do(func() error {
		_, err := os.Lstat(m.Path(path))
		return err
	}) == nil
}

// List returns the sorted names in a folder.
func (m *Machine) List(dir string) []string {
	m.t.Helper()
	var names []string
	m.Admin(func() error {
		entries, err := os.ReadDir(m.Path(dir))
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
		return err
	})
	return names
}

// WantFile fails the test unless the file holds exactly content.
func (m *Machine) WantFile(path, content string) {
	m.t.Helper()
	if got := m.Read(path); got != content {
		m.t.Fatalf("%s holds %q, want %q", path, got, content)
	}
}

// WantAbsent fails the test if anything is at path.
func (m *Machine) WantAbsent(path string) {
	m.t.Helper()
	if m.Exists(path) {
		m.t.Fatalf("%s exists, and should not", path)
	}
}

// Repo makes dir a git repository on branch main, with one commit that holds
// whatever is in it, and returns its absolute path. A user with no ~/.gitconfig
// gets one with a name and an address.
func (m *Machine) Repo(dir string) string {
	m.t.Helper()
	if !m.Exists("~/.gitconfig") {
		m.Write("~/.gitconfig", "[user]\n\tname = Test User\n\temail = dev@example.com\n[init]\n\tdefaultBranch = main\n")
	}
	dir = m.Mkdir(dir)
	m.In(dir).Outside(`git init -q -b main && git add -A &&
		git -c user.name='Test User' -c user.email=dev@example.com commit -q --allow-empty -m 'First commit'`).OK()
	return dir
}

// SharedDir makes a folder that every machine sees, for a fixture that several
// tests read. It lasts as long as the suite.
func SharedDir(t TB) string {
	t.Helper()
	dir, err := os.MkdirTemp(scratch, "s")
	if err = errors.Join(err, os.Chmod(dir, 0o755)); err != nil {
		t.Fatalf("make a shared folder: %v", err)
	}
	return dir
}

// Tree fills dir with that many empty source files, ten to a folder and three
// folders deep, and returns its absolute path.
func (m *Machine) Tree(dir string, files int) string {
	m.t.Helper()
	dir = m.Mkdir(dir)
	// Making them as the user saves a second pass to give them away. Each batch
	// has its own Patience, which a busy disk needs.
	const batch = 25_000
	for first := 0; first < files; first += batch {
		m.Exec("python3", "-c", `
import os, sys
for n in range(int(sys.argv[2]), int(sys.argv[3])):
    folder = f"{sys.argv[1]}/d{n // 10000}/d{n // 100 % 100}/d{n // 10 % 10}"
    if n % 10 == 0:
        os.makedirs(folder)
    os.mknod(f"{folder}/f{n % 10}.c", 0o644)
`, dir, strconv.Itoa(first), strconv.Itoa(min(first+batch, files))).OK()
	}
	return dir
}
