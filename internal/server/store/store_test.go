package store

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func fixture(t *testing.T) (dir string) {
	dir = t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/v1")); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestVersion1Opens(t *testing.T) {
	s, err := Open(fixture(t))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if key, err := s.Find("e2b_00"); err != nil || key == nil || key.Team != "blue" || key.Quota.Running != 3 {
		t.Errorf("the key: %+v, %v", key, err)
	}
	if key, err := s.Find(Hash("e2b_00")); err != nil || key != nil {
		t.Errorf("a hash passes for its key: %+v, %v", key, err)
	}
	all, err := s.Sandboxes()
	if err != nil || len(all) != 1 || !all[0].Paused || all[0].AccessToken != "made-up" || len(all[0].Network.DenyOut) != 1 || all[0].End.Year() != 2026 {
		t.Errorf("the sandboxes: %+v, %v", all, err)
	}
}

func TestANewerOrDamagedStoreIsRefused(t *testing.T) {
	dir := fixture(t)
	s, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := s.db.Exec("PRAGMA user_version = 2"); err != nil || s.Close() != nil {
		t.Fatal(err)
	}
	if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), "has version 2") {
		t.Errorf("newer: %v", err)
	}
	if err := os.WriteFile(filepath.Join(dir, "state.db"), []byte(strings.Repeat("junk", 500)), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), "cannot read") {
		t.Errorf("damaged: %v", err)
	}
}
