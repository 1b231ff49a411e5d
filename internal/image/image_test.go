//go:build linux

package image

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/zstd"

	"paddock/internal/plan"
	"paddock/internal/userenv"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// tarOf takes entries written as "dir/", "file=content", "link->text", "hard=>other" and "device!".
func tarOf(entries ...string) []byte {
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	for _, entry := range entries {
		h, content := &tar.Header{Name: entry, Typeflag: tar.TypeDir}, ""
		if name, text, ok := strings.Cut(entry, "="); ok && !strings.HasPrefix(text, ">") {
			h, content = &tar.Header{Name: name, Mode: 0o6777, Size: int64(len(text))}, text
		} else if ok {
			h = &tar.Header{Name: name, Typeflag: tar.TypeLink, Linkname: text[1:]}
		} else if name, text, ok := strings.Cut(entry, "->"); ok {
			h = &tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: text}
		} else if name, ok := strings.CutSuffix(entry, "!"); ok {
			h = &tar.Header{Name: name, Typeflag: tar.TypeChar, Devmajor: 1, Devminor: 3}
		}
		check(w.WriteHeader(h))
		must(w.Write([]byte(content)))
	}
	check(w.Close())
	return b.Bytes()
}

func gzipped(data []byte) []byte {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	must(w.Write(data))
	check(w.Close())
	return b.Bytes()
}

type object = map[string]any

func digestOf(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

// files are those of a layout, by name.
type files map[string][]byte

func (f files) blob(data []byte) object {
	f[descriptor{Digest: digestOf(data)}.file()] = data
	return object{"digest": digestOf(data)}
}

// image adds one whose layers are packed with gzip and zstd in turn, and returns its descriptor.
func (f files) image(arch string, layers ...[]byte) object {
	var blobs []object
	var digests []string
	for i, layer := range layers {
		packed := gzipped(layer)
		if i%2 == 1 {
			packed = must(zstd.NewWriter(nil)).EncodeAll(layer, nil)
		}
		blobs, digests = append(blobs, f.blob(packed)), append(digests, digestOf(layer))
	}
	config := f.blob(must(json.Marshal(object{
		"os": "linux", "architecture": arch, "rootfs": object{"diff_ids": digests}, "config": object{"Env": []string{"A=b", "odd"}},
	})))
	return f.blob(must(json.Marshal(object{"config": config, "layers": blobs})))
}

func (f files) index(manifests ...object) files {
	f["index.json"] = must(json.Marshal(object{"manifests": manifests}))
	return f
}

func layoutOf(layers ...[]byte) files {
	f := files{}
	return f.index(f.image(runtime.GOARCH, layers...))
}

func (f files) archive() []byte {
	var entries []string
	for _, name := range slices.Sorted(maps.Keys(f)) {
		entries = append(entries, "./"+name+"="+string(f[name]))
	}
	return tarOf(entries...)
}

type user struct {
	userenv.Env
	unpacked int
}

func newUser(t *testing.T) *user {
	home := must(filepath.EvalSymlinks(t.TempDir()))
	return &user{Env: userenv.Env{Home: home, Dir: home}}
}

func (u *user) put(dir string, f files) {
	for name, data := range f {
		file := filepath.Join(u.Home, dir, name)
		check(os.MkdirAll(filepath.Dir(file), 0o755))
		check(os.WriteFile(file, data, 0o644))
	}
}

func (u *user) get(name string) (Image, error) {
	return Get(u.Env, name, func(string, ...any) { u.unpacked++ })
}

// list writes all but folders as tarOf takes them.
func list(root string) (entries []string) {
	check(fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if file := filepath.Join(root, name); entry.Type() == fs.ModeSymlink {
			entries = append(entries, name+"->"+must(os.Readlink(file)))
		} else if !entry.IsDir() {
			entries = append(entries, name+"="+string(must(os.ReadFile(file))))
		}
		return err
	}))
	return entries
}

func TestLayersAreLaidOverEachOther(t *testing.T) {
	u := newUser(t)
	u.put("image", layoutOf(
		tarOf("usr/lib/", "lib->/usr/lib", "etc/gone=1", "etc/kept=1", "etc/changed=1", "opt/old=1", "opt/sub/old=1", "was-dir/x=1", "was-file=1", "dev/null!"),
		tarOf("lib/through=2", "etc/.wh.gone=", "etc/changed=2", "etc/hard=>etc/kept", "opt/sub/new=2", "opt/.wh..wh..opq=", "was-dir=2", "was-file/", "was-file/x=2"),
	))
	img := must(u.get("./image"))
	want := []string{"etc/changed=2", "etc/hard=1", "etc/kept=1", "lib->/usr/lib", "opt/sub/new=2", "usr/lib/through=2", "was-dir=2", "was-file/x=2"}
	if diff := cmp.Diff(want, list(img.Root)) + cmp.Diff([]string{"A=b"}, img.Env); diff != "" {
		t.Error(diff)
	}
	if mode := must(os.Stat(img.Root + "/etc/kept")).Mode(); mode != 0o755 {
		t.Errorf("a set-id file that all may write has the mode %v", mode)
	}
}

func TestNoEntryReachesOutOfTheRoot(t *testing.T) {
	u := newUser(t)
	u.put("outside", files{"file": []byte("mine")})
	outside, up := u.Home+"/outside", "../../../../../outside"
	for i, layers := range [][][]byte{
		{tarOf(up+"/file=x", outside+"/file=x")},
		{tarOf("a->"+outside, "a/file=x", "b->"+up, "b/new=x")},
		{tarOf("a->" + outside + "/file"), tarOf("a=x")},
		{tarOf("a->" + outside), tarOf("a/.wh.file=", "a/.wh..wh..opq=")},
		{tarOf("a->" + outside), tarOf("a/")},
		{tarOf("a=>" + outside + "/file")},
		{tarOf("a->"+up, "b=>a/file")},
		{tarOf(".wh...=")},
		{tarOf("a->a", "a/x=x")},
		{tarOf(strings.Repeat("a/", 400_000) + "x=x")},
	} {
		u.put(fmt.Sprint(i), layoutOf(layers...))
		img, err := u.get(fmt.Sprint("./", i))
		if wantRefusal := i >= 5; (err != nil) != wantRefusal {
			t.Errorf("image %d: %v", i, err)
		} else if err == nil && slices.ContainsFunc(list(img.Root), func(entry string) bool { return strings.HasSuffix(entry, "=mine") }) {
			t.Errorf("image %d holds the file outside", i)
		}
		if got := list(outside); !slices.Equal(got, []string{"file=mine"}) || must(os.Stat(outside)).Mode().Perm() == 0o700 {
			t.Fatalf("after image %d, outside is %q", i, got)
		}
	}
}

func TestEachFormIsReadAndUnpackedOnce(t *testing.T) {
	layer := tarOf("file=here")
	config := must(json.Marshal(object{"rootfs": object{"diff_ids": []string{digestOf(layer), digestOf(layer)}}}))
	saved := tarOf("a/layer.tar="+string(layer), "b/layer.tar->../a/layer.tar", "c.json="+string(config),
		`manifest.json=[{"Config": "c.json", "RepoTags": ["tiny:1"], "Layers": ["a/layer.tar", "b/layer.tar"]}]`)
	many := files{}
	here, there, other := many.image(runtime.GOARCH, layer), many.image("s390x", tarOf("file=there")), many.image(runtime.GOARCH, tarOf("file=other"))
	there["platform"] = object{"os": "linux", "architecture": "s390x"}
	both := many.blob(must(json.Marshal(object{"manifests": []object{there, here}})))
	both["annotations"] = object{"org.opencontainers.image.ref.name": "v1"}
	for _, name := range []string{"~/many.tar", "oci:many:v1", "oci-archive:many.tar:v1", "docker-archive:saved.tar:tiny:1", "./saved.tar", "~/saved.tgz"} {
		u := newUser(t)
		u.put("many", many.index(other, both))
		u.put(".", files{"many.tar": many.archive(), "saved.tar": saved, "saved.tgz": gzipped(saved)})
		img, err := u.get(name)
		if name == "~/many.tar" {
			if err == nil || !strings.Contains(err.Error(), `["v1"]`) {
				t.Errorf("with two images and no tag: %v", err)
			}
		} else if err != nil || !slices.Equal(list(img.Root), []string{"file=here"}) || must(u.get(name)).Root != img.Root || u.unpacked != 1 {
			t.Errorf("%s: %v, unpacked %d times", name, err, u.unpacked)
		}
	}
}

func TestABadImageIsRefusedAndLeavesNoEntry(t *testing.T) {
	u, layer := newUser(t), tarOf("file=real")
	swapped, foreign := layoutOf(layer), files{}
	swapped[descriptor{Digest: digestOf(gzipped(layer))}.file()] = tarOf("file=fake")
	u.put("swapped", swapped)
	u.put("foreign", foreign.index(foreign.image("s390x", layer)))
	u.put("climbs", layoutOf(layer).index(object{"digest": "..:../real/index.json"}))
	u.put("real", layoutOf(layer))
	u.put(".", files{"cut.tar": layoutOf(layer).archive()[:520], "exported.tar": layer, "text": []byte("words")})
	check(syscall.Mkfifo(u.Home+"/pipe", 0o600))
	for name, want := range map[string]string{
		"swapped": "does not match its digest", "foreign": "linux/s390x", "climbs": "escapes", "cut.tar": "not a whole tar archive",
		"exported.tar": "no index.json", "text": "not a whole tar archive", "pipe": "is not a file", "absent": "does not exist",
	} {
		if _, err := u.get("./" + name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", name, err, want)
		}
	}
	if left := list(u.CacheDir()); len(left) != 1 || !strings.HasSuffix(left[0], ".lock=") {
		t.Errorf("the cache holds %q", left)
	}
	// It has the same configuration as the one whose layer was swapped.
	if got := list(must(u.get("./real")).Root); !slices.Equal(got, []string{"file=real"}) {
		t.Errorf("got %q", got)
	}
}

func TestAnImageTakesThePlaceOfTheSystemAlone(t *testing.T) {
	u := newUser(t)
	u.put("image", layoutOf(tarOf("bin->usr/bin", "etc/hosts->/x", "etc/release=1", "home->var/home", "tmp/x=1", "usr/bin/sh=1", "usr/src/")))
	img := must(u.get("./image"))
	kept := []plan.Step{
		{Op: plan.File, Target: "/etc/hosts"},
		{Op: plan.Scratch, Target: "/home/me"},
		{Op: plan.Scratch, Target: "/tmp"},
		{Op: plan.Bind, Source: "/usr/src/app", Target: "/usr/src/app"},
		{Op: plan.Hide, Target: "/usr/src/app/.env"},
	}
	got := must(img.Steps(append([]plan.Step{
		{Op: plan.Link, Source: "usr/lib", Target: "/lib"},
		{Op: plan.Bind, Source: "/etc", Target: "/etc", ReadOnly: true},
		{Op: plan.Hide, Target: "/etc/shadow"},
		{Op: plan.Bind, Source: "/usr", Target: "/usr", ReadOnly: true},
	}, kept...), "/usr/src/app"))
	want := append([]plan.Step{
		{Op: plan.Link, Source: "usr/bin", Target: "/bin", Why: "the image"},
		{Op: plan.Bind, Source: img.Root + "/etc/release", Target: "/etc/release", ReadOnly: true, Why: "the image"},
		{Op: plan.Bind, Source: img.Root + "/usr/bin", Target: "/usr/bin", ReadOnly: true, Why: "the image"},
	}, kept...)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
