package gitrepo

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1" //nolint:gosec // git names objects by it
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

const (
	// maxObject bounds one commit or tree, and readBudget all that a Store unpacks.
	maxObject, readBudget = 16 << 20, 256 << 20
	maxPacks              = 256
)

// ID is an object's id, as raw bytes.
type ID string

// Store reads a repository's commits and trees without running git. The files
// may be a sandbox's, so every object is checked against its id.
type Store struct {
	dir      string
	hashSize int
	packs    []*pack
	budget   int
	read     map[ID]object
}

type object struct {
	kind string
	data []byte
}

// OpenStore opens the objects of a git folder. The caller must Close it.
func OpenStore(commonDir string) *Store {
	s := &Store{dir: filepath.Join(commonDir, "objects"), hashSize: HashSize(commonDir), budget: readBudget, read: map[ID]object{}}
	entries, _ := os.ReadDir(filepath.Join(s.dir, "pack"))
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), ".idx"); ok && len(s.packs) < maxPacks {
			if p := openPack(filepath.Join(s.dir, "pack", name), s.hashSize); p != nil {
				s.packs = append(s.packs, p)
			}
		}
	}
	return s
}

// Close closes the packs.
func (s *Store) Close() {
	for _, p := range s.packs {
		_, _ = p.index.Close(), p.data.Close()
	}
}

// openRegular opens nothing that could block or have effects.
func openRegular(path string) *os.File {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	f, _ := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY|syscall.O_NOFOLLOW, 0)
	return f
}

func (s *Store) loosePath(id ID) string {
	name := hex.EncodeToString([]byte(id))
	return filepath.Join(s.dir, name[:2], name[2:])
}

// Listed reports whether accept takes one of the files that say that the store
// has an object: its own file, or a pack's index. Each is read before it is offered.
func (s *Store) Listed(id ID, accept func(*os.File) bool) bool {
	if f := openRegular(s.loosePath(id)); f != nil {
		defer f.Close()
		if s.unpackLoose(f).is(id) && accept(f) {
			return true
		}
	}
	return slices.ContainsFunc(s.packs, func(p *pack) bool {
		_, found := p.find(id)
		return found && accept(p.index)
	})
}

func (o object) is(id ID) bool {
	hash := sha1.New() //nolint:gosec // git's choice
	if len(id) == sha256.Size {
		hash = sha256.New()
	}
	fmt.Fprintf(hash, "%s %d\x00", o.kind, len(o.data))
	hash.Write(o.data)
	return ID(hash.Sum(nil)) == id
}

// content returns nil unless id is a sound object of this kind.
func (s *Store) content(id ID, kind string) []byte {
	o, known := s.read[id]
	if !known && len(id) == s.hashSize {
		if f := openRegular(s.loosePath(id)); f != nil {
			o = s.unpackLoose(f)
			_ = f.Close()
		}
		for _, p := range s.packs {
			if offset, found := p.find(id); found && o.kind == "" {
				o = s.unpack(p, offset, 0)
			}
		}
		if !o.is(id) {
			o = object{}
		}
		s.read[id] = o
	}
	if o.kind != kind {
		return nil
	}
	return o.data
}

func (s *Store) unpackLoose(f *os.File) object {
	header, data, _ := bytes.Cut(s.inflate(f), []byte{0})
	kind, _, _ := strings.Cut(string(header), " ")
	return object{kind, data}
}

func (s *Store) inflate(compressed io.Reader) []byte {
	const setUp = 1 << 10
	if s.budget -= setUp; s.budget < 0 {
		return nil
	}
	r, err := zlib.NewReader(io.LimitReader(compressed, maxObject))
	if err != nil {
		return nil
	}
	data, _ := io.ReadAll(io.LimitReader(r, maxObject))
	s.budget -= len(data)
	return data
}

// ParseID returns "" unless text is an id in hexadecimal.
func ParseID(text string) ID {
	raw, err := hex.DecodeString(text)
	if err != nil || len(raw) != sha1.Size && len(raw) != sha256.Size {
		return ""
	}
	return ID(raw)
}

// Commit returns a commit's tree, which is "" if it cannot be read, and its parents.
func (s *Store) Commit(id ID) (tree ID, parents []ID) {
	for line := range strings.Lines(string(s.content(id, "commit"))) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		switch named := ParseID(value); {
		case name == "tree" && tree == "":
			tree = named
		case name == "parent" && named != "":
			parents = append(parents, named)
		default:
			return tree, parents
		}
	}
	return tree, parents
}

// Descends reports whether a commit is, or comes a short way after, another.
func (s *Store) Descends(commit, from ID) bool {
	const most = 1000
	queue := []ID{commit}
	for i := 0; i < len(queue) && len(queue) < most && queue[i] != from; i++ {
		_, parents := s.Commit(queue[i])
		queue = append(queue, parents...)
	}
	return slices.Contains(queue, from)
}

// TreeEntry is what a commit has at a path. The zero value is nothing.
type TreeEntry struct {
	// Mode is in octal, as git writes it.
	Mode string
	ID   ID
}

// Find returns what a commit has at a path; ok is false if that cannot be told.
func (s *Store) Find(commit ID, path string) (entry TreeEntry, ok bool) {
	const folder = "40000"
	tree, _ := s.Commit(commit)
	entry = TreeEntry{folder, tree}
	for part := range strings.SplitSeq(path, "/") {
		if entry.Mode != folder {
			return TreeEntry{}, true
		}
		rest := s.content(entry.ID, "tree")
		if rest == nil {
			return TreeEntry{}, false
		}
		for entry = (TreeEntry{}); len(rest) > 0 && entry.ID == ""; rest = rest[s.hashSize:] {
			var label []byte
			if label, rest, _ = bytes.Cut(rest, []byte{0}); len(rest) < s.hashSize {
				return TreeEntry{}, false
			}
			if mode, name, _ := bytes.Cut(label, []byte(" ")); string(name) == part {
				entry = TreeEntry{string(mode), ID(rest[:s.hashSize])}
			}
		}
	}
	return entry, true
}

// Head returns the commit that is checked out, or "".
func (r Repo) Head() ID {
	const maxRef, maxPacked = 4 << 10, 64 << 20
	data, _ := ReadFile(filepath.Join(r.GitDir, "HEAD"), maxRef)
	name, symbolic := strings.CutPrefix(strings.TrimSpace(string(data)), "ref: ")
	if !symbolic || !filepath.IsLocal(name) {
		return ParseID(name)
	}
	if data, err := ReadFile(filepath.Join(r.CommonDir, name), maxRef); err == nil {
		return ParseID(strings.TrimSpace(string(data)))
	}
	packed, _ := ReadFile(filepath.Join(r.CommonDir, "packed-refs"), maxPacked)
	before, _, found := bytes.Cut(packed, []byte(" "+name+"\n"))
	if !found {
		return ""
	}
	return ParseID(string(before[bytes.LastIndexByte(before, '\n')+1:]))
}

// Visited returns up to most of the commits that HEAD has been at, the latest first.
func (r Repo) Visited(most int) (ids []ID) {
	const maxLog = 64 << 20
	log, _ := ReadFile(filepath.Join(r.GitDir, "logs/HEAD"), maxLog)
	for lines := 0; len(log) > 0 && len(ids) < most && lines < 16*most; lines++ {
		start := bytes.LastIndexByte(log[:len(log)-1], '\n') + 1
		from, _, _ := bytes.Cut(log[start:], []byte(" "))
		if id := ParseID(string(from)); id != "" && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
		log = log[:start]
	}
	return ids
}
