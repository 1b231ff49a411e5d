package fsutil

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestWriteAtomicKeepsLinkAndMode(t *testing.T) {
	dir := t.TempDir()
	file, link := filepath.Join(dir, "file"), filepath.Join(dir, "link")
	err := errors.Join(os.WriteFile(file, []byte("old"), 0o600), os.Chmod(file, 0o640), os.Symlink("file", link),
		WriteAtomic(link, []byte("new"), 0o600))
	if err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile(file)
	info, _ := os.Lstat(file)
	target, _ := os.Readlink(link)
	entries, _ := os.ReadDir(dir)
	if string(text) != "new" || info.Mode() != 0o640 || target != "file" || len(entries) != 2 {
		t.Errorf("%q with mode %v, link to %q, %d files", text, info.Mode(), target, len(entries))
	}
}

func TestTryLockFailsOnlyWhileHeld(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "lock")
	held, err := Lock(path)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := TryLock(path); !errors.Is(err, ErrLocked) {
		t.Errorf("while held: %v", err)
	}
	_ = held.Close()
	if held, err = TryLock(path); err != nil {
		t.Fatalf("once free: %v", err)
	}
	_ = held.Close()
}

func TestWithin(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"/a", "/a"}: true, {"/a/b", "/a"}: true, {"/a", "/"}: true, {"/ab", "/a"}: false, {"/", "/a"}: false,
	} {
		if got := Within(pair[0], pair[1]); got != want {
			t.Errorf("Within(%q) = %v", pair, got)
		}
	}
}
