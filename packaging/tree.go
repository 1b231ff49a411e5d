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
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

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

// addManuals adds a page for cmd and for each command below it.
func addManuals(files map[string][]byte, cmd *cobra.Command) error {
	cmd.DisableAutoGenTag = true
	// Help is plain text, and the generator reads Markdown.
	cmd.Long = strings.NewReplacer("<", `\<`, "*", `\*`, "_", `\_`, "~", `\~`).Replace(cmd.Long)
	var page bytes.Buffer
	zipped := gzip.NewWriter(&page)
	header := &doc.GenManHeader{Section: "1", Source: "paddock", Manual: "Paddock Manual"}
	if err := errors.Join(doc.GenMan(cmd, header, zipped), zipped.Close()); err != nil {
		return err
	}
	files["share/man/man1/"+strings.ReplaceAll(cmd.CommandPath(), " ", "-")+".1.gz"] = page.Bytes()
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			if err := addManuals(files, sub); err != nil {
				return err
			}
		}
	}
	return nil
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
