package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"paddock/internal/cli"
	"paddock/internal/policy"
)

// copied maps files of the repository, or patterns, to their folder in the tree.
var copied = map[string]string{
	"LICENSE":                    "share/doc/paddock",
	"README.md":                  "share/doc/paddock",
	"docs/*.md":                  "share/doc/paddock/docs",
	"packaging/apparmor/paddock": "share/paddock/apparmor",
}

// otherPrograms get manuals too.
var otherPrograms []func() *cobra.Command

// writeShared writes all that is the same on every architecture.
func writeShared(tree string) error {
	// Modes in a package must not depend on who built it.
	syscall.Umask(0o022)
	schema, err := policy.Schema()
	files := map[string][]byte{"share/paddock/policy.schema.json": schema}
	root := cli.Root()
	if err := errors.Join(err, addCopies(files), addCompletions(files, root), addManuals(files, root)); err != nil {
		return err
	}
	for _, other := range otherPrograms {
		if err := addManuals(files, other()); err != nil {
			return err
		}
	}
	for name, content := range files {
		target := filepath.Join(tree, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(target), 0o755), os.WriteFile(target, content, 0o644)); err != nil {
			return err
		}
	}
	return nil
}

func addCopies(files map[string][]byte) error {
	for pattern, dir := range copied {
		sources, _ := filepath.Glob(pattern)
		if len(sources) == 0 {
			return errors.New("no file matches " + pattern)
		}
		for _, source := range sources {
			content, err := os.ReadFile(source)
			if err != nil {
				return err
			}
			files[path.Join(dir, path.Base(source))] = content
		}
	}
	return nil
}

func addCompletions(files map[string][]byte, root *cobra.Command) error {
	var bash, zsh, fish bytes.Buffer
	err := errors.Join(root.GenBashCompletionV2(&bash, true), root.GenZshCompletion(&zsh), root.GenFishCompletion(&fish, true))
	files["share/bash-completion/completions/paddock"] = bash.Bytes()
	files["share/zsh/site-functions/_paddock"] = zsh.Bytes()
	files["share/fish/vendor_completions.d/paddock.fish"] = fish.Bytes()
	return err
}

// writeTarball packs tree as the folder top, owned by root.
func writeTarball(target, top, tree string) error {
	file, err := os.Create(target)
	if err != nil {
		return err
	}
	zipped := gzip.NewWriter(file)
	archive := tar.NewWriter(zipped)
	err = filepath.Walk(tree, func(source string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		header := &tar.Header{Name: top + source[len(tree):], Mode: int64(info.Mode().Perm()), ModTime: info.ModTime()}
		if info.IsDir() {
			header.Name += "/"
			return archive.WriteHeader(header)
		}
		content, err := os.Open(source)
		if err != nil {
			return err
		}
		defer content.Close()
		header.Size = info.Size()
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		_, err = io.Copy(archive, content)
		return err
	})
	return errors.Join(err, archive.Close(), zipped.Close(), file.Close())
}
