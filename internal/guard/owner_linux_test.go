package guard

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"paddock/internal/fsutil"
)

func TestALockThatOutlastsItsRunIsWaitedFor(t *testing.T) {
	ended := exec.CommandContext(t.Context(), "true")
	if err := ended.Run(); err != nil {
		t.Fatal(err)
	}
	gone := recordName(ended.Process.Pid)
	for name, wantTaken := range map[string]bool{
		gone:                    true,
		recordName(os.Getpid()): false,
		strings.Replace(gone, processSpace(), "elsewhere", 1): false,
		"OFANEARLIERRELEASE.jsonl":                            false,
	} {
		held, err := fsutil.Lock(filepath.Join(t.TempDir(), name))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = held.Close() })
		file, err := os.Open(held.Name())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = file.Close() })
		if lockIfDead(int(file.Fd()), name, time.Now()) {
			t.Errorf("%s: the lock was taken from its holder", name)
		}
		if wantTaken {
			time.AfterFunc(50*time.Millisecond, func() { _ = held.Close() })
		}
		if taken := lockIfDead(int(file.Fd()), name, time.Now().Add(time.Minute)); taken != wantTaken || ownerIsGone(name) != wantTaken {
			t.Errorf("%s: taken is %t, and its owner is gone is %t", name, taken, ownerIsGone(name))
		}
	}
}
