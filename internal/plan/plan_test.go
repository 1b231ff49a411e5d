package plan

import (
	"flag"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"paddock/internal/fsutil"
	"paddock/internal/policy"
	"paddock/internal/userenv"
)

func TestMain(m *testing.M) {
	if os.Getenv("RAPID_SEED") == "" {
		_ = flag.Set("rapid.seed", "1")
	}
	os.Exit(m.Run())
}

const home, project = "/home/dev", "/home/dev/p"

// testFacts describes a host without links, on which a name with a dot in the
// middle or at the start of its last part is a file, unless it is .ssh.
func testFacts(paths ...string) *Facts {
	f := &Facts{
		User:    userenv.Env{Home: home, Dir: project, UID: 1000, Vars: []string{"HOME=" + home}},
		Project: project, Features: Features{LandlockABI: 9}, Nodes: map[string]Node{}, Globs: map[string]Matches{},
	}
	for _, file := range append(paths, "/usr", "/tmp", home, project) {
		f.Nodes[file] = literal(file, Folder)
		if name := path.Base(file); strings.Contains(name, ".") && name != ".ssh" {
			f.Nodes[file] = literal(file, Regular)
		}
	}
	return f
}

func rulesFor(layer policy.Layer, paths ...string) (list []policy.PathRule) {
	for _, file := range paths {
		list = append(list, policy.LiteralPath(file, policy.Origin{Layer: layer, File: "test"}))
	}
	return list
}

// mounted works out from the steps alone what the kernel would give for a host's file.
func mounted(p *Plan, file string) (read, write bool) {
	for _, step := range p.Steps {
		if !fsutil.Within(file, step.Target) {
			continue
		}
		switch step.Op {
		case Bind:
			read, write = true, !step.ReadOnly
		case Scratch, Hide:
			read, write = false, false
		case Protect:
			write = false
		default:
		}
	}
	if slices.ContainsFunc(p.Carried, func(c Carried) bool { return c.Path == file }) {
		return true, true
	}
	return read, write
}

// model is the documented meaning of the four lists.
func model(lists policy.Filesystem, file string) (read, write bool) {
	longest := func(list []policy.PathRule, more ...string) int {
		best := -1
		for _, r := range append(rulesFor(0, more...), list...) {
			if fsutil.Within(file, r.Path) {
				best = max(best, len(r.Path))
			}
		}
		return best
	}
	allowed, denied := longest(slices.Concat(lists.AllowRead, lists.AllowWrite), project), longest(lists.DenyRead)
	if key := home + "/.ssh"; fsutil.Within(file, key) && allowed < len(key) {
		return false, false
	}
	read = allowed > denied
	return read, read && longest(lists.AllowWrite, project) > denied && longest(lists.DenyWrite) < 0
}

func TestAnswersMountsAndModelAgree(t *testing.T) {
	var paths, files []string
	for _, top := range []string{project + "/a", home + "/w", home + "/.ssh", "/srv/data", "/tmp/x"} {
		for _, below := range []string{"", "/a", "/a/a", "/a-b"} {
			files = append(files, top+below+"/f.txt")
			paths = append(paths, top+below, top+below+"/f.txt")
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		near := rapid.IntRange(0, len(paths)/8-1).Draw(t, "top") * 8
		some := func(label string) []policy.PathRule {
			return rulesFor(policy.LayerUser, rapid.SliceOfN(rapid.SampledFrom(paths[near:near+8]), 0, 3).Draw(t, label)...)
		}
		lists := policy.Filesystem{AllowRead: some("allowRead"), DenyRead: some("denyRead"), AllowWrite: some("allowWrite"), DenyWrite: some("denyWrite")}
		p, err := Make(&policy.Policy{Filesystem: lists}, testFacts(paths...), Extras{})
		if err != nil {
			t.Fatal(err)
		}
		for _, file := range files {
			read, write := model(lists, file)
			if r, w := p.Read(file), p.Write(file); r.Allow != read || w.Allow != write {
				t.Fatalf("%s: answers are %v and %v; the model says read %v, write %v", file, r, w, read, write)
			}
			if r, w := mounted(p, file); r != read || w != write {
				t.Fatalf("%s: mounts give read %v, write %v; the model says %v, %v", file, r, w, read, write)
			}
		}
		for _, cover := range p.Covers {
			for dir := path.Dir(cover.Target); fsutil.Within(dir, project) && p.Write(path.Dir(dir)).Allow; dir = path.Dir(dir) {
				if !slices.ContainsFunc(p.Steps, func(step Step) bool { return step.Target == dir }) {
					t.Fatalf("%s could be renamed, and take the cover of %s along", dir, cover.Target)
				}
			}
		}
	})
}

func TestWhatAGrantCannotLift(t *testing.T) {
	const key, tool = home + "/.ssh/id.pub", home + "/.nvm/bin"
	user, system := policy.LayerUser, policy.LayerSystem
	tests := []struct {
		name  string
		lists policy.Filesystem
		file  string
		want  bool
	}{
		{"a longer grant lifts a user's denial", policy.Filesystem{DenyRead: rulesFor(user, "/srv"), AllowRead: rulesFor(user, "/srv/a")}, "/srv/a", true},
		{"but not the system's", policy.Filesystem{DenyRead: rulesFor(system, "/srv"), AllowRead: rulesFor(user, "/srv/a")}, "/srv/a", false},
		{"unless it is the system's too", policy.Filesystem{DenyRead: rulesFor(system, "/srv"), AllowRead: rulesFor(system, "/srv/a")}, "/srv/a", true},
		{"home does not include keys", policy.Filesystem{AllowRead: rulesFor(user, home)}, key, false},
		{"a key can be named", policy.Filesystem{AllowRead: rulesFor(user, key)}, key, true},
		{"paddock's files cannot", policy.Filesystem{AllowRead: rulesFor(user, home+"/.config/paddock/a")}, home + "/.config/paddock/a", false},
		{"a toolchain outlasts a denial of home", policy.Filesystem{DenyRead: rulesFor(user, home)}, tool, true},
		{"but not a denial of its own folder", policy.Filesystem{DenyRead: rulesFor(user, home+"/.nvm")}, tool, false},
		{"PATH does not open a credential folder", policy.Filesystem{}, home + "/.aws/bin", false},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			p, err := Make(&policy.Policy{Filesystem: tt.lists}, testFacts(tt.file, tool), Extras{Tools: []string{tool, home + "/.aws/bin"}})
			if err != nil {
				t.Fatal(err)
			}
			if got := p.Read(tt.file); got.Allow != tt.want {
				t.Errorf("Read(%s) = %v", tt.file, got)
			}
		})
	}
}

func TestCoverOfANewPath(t *testing.T) {
	pem := policy.PathRule{Text: "**/*.pem", Path: project + "/**/*.pem", Glob: true}
	p, err := Make(&policy.Policy{Filesystem: policy.Filesystem{DenyRead: []policy.PathRule{pem}}}, testFacts(), Extras{})
	if err != nil {
		t.Fatal(err)
	}
	for file, want := range map[string][]Op{
		".env": {Hide}, "a/b/.env.local": {Pin, Pin, Hide}, "a/b/c/.env": nil, ".env.example": nil, "a/key.pem": {Pin, Hide}, "a/key": nil,
	} {
		var got []Op
		for _, step := range p.Cover(project+"/"+file, false) {
			got = append(got, step.Op)
		}
		if !slices.Equal(got, want) {
			t.Errorf("Cover(%s) has the operations %v, want %v", file, got, want)
		}
	}
}

func TestAliases(t *testing.T) {
	mounts := []Mount{{"8:1", "/", "/"}, {"8:2", "/", "/mnt"}, {"8:2", "/dev", "/home/dev"}, {"8:2", "/dev/.ssh/old", "/srv/old"}, {"8:2", "/other", "/srv/other"}}
	if got, want := aliases(mounts, "/home/dev/.ssh"), []string{"/mnt/dev/.ssh", "/srv/old"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestHasPassword(t *testing.T) {
	for text, want := range map[string]bool{
		"https://a.test/@scope": false, "ssh://git@a.test/": false, "git@a.test:x": false,
		"https://token@a.test": true, "ssh://me:pw@a.test": true, "https://a.test,https://me:pw@b.test": true,
	} {
		if HasPassword(text) != want {
			t.Errorf("HasPassword(%q) is not %v", text, want)
		}
	}
}
