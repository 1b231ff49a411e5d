package gitrepo

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestAStoreReadsWhatGitWrote(t *testing.T) {
	const commits = `git init -q . && mkdir a && for i in $(seq 40); do echo > a/file$i; done &&
		for i in 1 2 3; do echo $i > a/x && git add . && git commit -qm $i; done`
	for name, then := range map[string]string{
		"loose": "true", "deltas by offset": "git gc -q", "deltas by id": "git -c repack.useDeltaBaseOffset=false repack -qadf",
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			cmd := exec.Command("sh", "-c", strings.ReplaceAll(commits, "git commit", "git -c user.name=a -c user.email=a@example.com commit")+" && "+then)
			cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir}
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, out)
			}
			repo, _ := At(dir)
			store := OpenStore(repo.CommonDir)
			defer store.Close()
			ids := append([]ID{repo.Head()}, repo.Visited(2)...)
			if _, parents := store.Commit(ids[0]); len(ids) != 3 || len(parents) != 1 || parents[0] != ids[1] {
				t.Fatalf("visited %x, and HEAD's parents are %x", ids, parents)
			}
			for i, id := range ids {
				want := TreeEntry{"100644", ID(BlobID(fmt.Appendln(nil, 3-i), len(id)))}
				if got, ok := store.Find(id, "a/x"); !ok || got != want {
					t.Errorf("HEAD~%d has %v, want %v", i, got, want)
				}
				if got, ok := store.Find(id, "a/x/below"); !ok || got != (TreeEntry{}) {
					t.Errorf("HEAD~%d has %v below a file", i, got)
				}
			}
			if name != "loose" {
				return
			}
			if err := os.Rename(store.loosePath(ids[1]), store.loosePath(ids[0])); err != nil {
				t.Fatal(err)
			}
			if _, ok := OpenStore(repo.CommonDir).Find(ids[0], "a/x"); ok {
				t.Error("an object passed under another's id")
			}
		})
	}
}
