package config

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/policy"
	"paddock/internal/profile"
	"paddock/internal/registry"
	"paddock/internal/userenv"
)

// Bounds on what "extends" can draw in.
const (
	maxFiles = 256
	maxBytes = 4 * policy.MaxSize
)

// loader gathers documents, each after those that it extends.
type loader struct {
	env       userenv.Env
	documents []*policy.Document
	files     []File
	// sums has the hash of each of files, as it was parsed.
	sums [][sha256.Size]byte
	seen map[seenKey]bool
	size int
	// elsewhere names the projects' files that are not at this project's top.
	elsewhere []string

	registries *registry.Settings
}

type seenKey struct {
	layer policy.Layer
	name  string
}

func newLoader(env userenv.Env) *loader { return &loader{env: env, seen: map[seenKey]bool{}} }

func (l *loader) optional(path string, layer policy.Layer) error {
	if absent(path) {
		return nil
	}
	return l.file(path, layer, nil)
}

// file loads the file at path; chain holds the files that led to it, resolved.
func (l *loader) file(path string, layer policy.Layer, chain []string) error {
	name, resolved := l.env.Tilde(path), fsutil.Resolve(path)
	if i := slices.Index(chain, resolved); i >= 0 {
		var names []string
		for _, link := range append(chain[i:], resolved) {
			names = append(names, l.env.Tilde(link))
		}
		return fault.New("these files extend each other in a loop: "+strings.Join(names, " -> "), `remove one of those entries from "extends"`)
	}
	if l.seen[seenKey{layer, resolved}] {
		return nil
	}
	if len(chain) >= policy.MaxDepth || len(l.files) >= maxFiles || l.size > maxBytes {
		return fault.New(fmt.Sprintf("the policy is more than %d levels deep, %d files or %d MiB in all", policy.MaxDepth, maxFiles, maxBytes>>20),
			"join some of the files")
	}
	l.seen[seenKey{layer, resolved}] = true
	// Only a file that the user named may be a pipe, as in --policy <(make-policy).
	data, err := read(name, path, layer == policy.LayerFile && chain == nil)
	if err != nil {
		return err
	}
	l.size += len(data)
	l.files, l.sums = append(l.files, File{Path: path, Layer: layer}), append(l.sums, sha256.Sum256(data))
	doc, err := policy.Parse(name, data, layer, Vars(l.env))
	if err != nil {
		return err
	}
	return l.add(doc, filepath.Dir(path), append(slices.Clip(chain), resolved))
}

// data loads a document that is no file of the user's, so its lines mean nothing.
func (l *loader) data(extra Extra) error {
	root, err := policy.ReadJSON(extra.Name, extra.Data)
	if err != nil {
		return err
	}
	dropLines(&root)
	return l.tree(extra.Name, root, extra.Layer)
}

func dropLines(n *policy.Node) {
	n.Line = 0
	for i := range n.Items {
		dropLines(&n.Items[i])
	}
}

func (l *loader) tree(name string, root policy.Node, layer policy.Layer) error {
	doc, err := policy.Decode(name, root, layer, Vars(l.env))
	if err != nil {
		return err
	}
	return l.add(doc, l.env.Dir, []string{})
}

func (l *loader) add(doc *policy.Document, dir string, chain []string) error {
	for _, entry := range doc.Extends {
		before := len(l.files)
		err := l.extend(entry.Value, doc.Layer, dir, chain)
		if err != nil && len(l.files) == before {
			// No other file was read, so the fault lies in this entry.
			err = fault.Wrap(err, entry.Origin.String()+": extends", "")
		}
		if err != nil {
			return err
		}
	}
	l.documents = append(l.documents, doc)
	return nil
}

func (l *loader) extend(entry string, layer policy.Layer, dir string, chain []string) error {
	if strings.ContainsAny(entry, "/.~$") {
		vars := Vars(l.env)
		vars.Dir = dir
		rule, err := policy.ParsePath(entry, vars, policy.Origin{})
		if err != nil {
			return err
		}
		if rule.Glob {
			return fault.New(fmt.Sprintf("%q is a pattern", entry), "name each file, so that their order is plain")
		}
		return l.file(rule.Path, layer, chain)
	}
	found, ok := profile.Named(entry)
	if !ok {
		return fault.New(fmt.Sprintf("there is no profile %.80q", entry),
			fmt.Sprintf("use one of %s, or write %.80q for a file", strings.Join(profile.Names(), ", "), "./"+entry))
	}
	if key := (seenKey{layer, found.Name}); !l.seen[key] {
		l.seen[key] = true
		return l.data(Extra{"profile " + found.Name, layer, found.Policy()})
	}
	return nil
}
