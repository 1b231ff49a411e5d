// Package keyfile reads and edits agents' settings: JSON with comments, TOML,
// YAML and, for reading only, dotenv.
//
// An edit touches only the keys that it names. Its result is parsed again and
// compared with what was meant, so a layout that the editor does not
// understand is an error, never a different setting.
package keyfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
)

// MaxSize bounds a settings file. Claude Code's grows to tens of megabytes.
const MaxSize = 64 << 20

// maxDepth bounds nesting, so that hostile text cannot exhaust the stack.
const maxDepth = 64

// byteOrderMark is passed over in reading, and kept in editing.
const byteOrderMark = "\xef\xbb\xbf"

var (
	errNotTable = errors.New("it does not hold a set of keys")
	errTooDeep  = fmt.Errorf("it is nested more than %d levels deep", maxDepth)
)

// Format is a kind of settings file.
type Format int

// The formats.
const (
	JSON Format = iota
	TOML
	YAML
	Dotenv
)

// FormatOf tells a file's format from its name.
func FormatOf(name string) Format {
	switch filepath.Ext(name) {
	case ".toml":
		return TOML
	case ".yaml", ".yml":
		return YAML
	case ".env":
		return Dotenv
	}
	return JSON
}

// Parse reads text. Blank text is an empty tree.
func (f Format) Parse(text []byte) (Tree, error) {
	text = bytes.TrimPrefix(text, []byte(byteOrderMark))
	if len(bytes.TrimSpace(text)) == 0 {
		return Tree{}, nil
	}
	switch f {
	case TOML:
		return parseTOML(text)
	case YAML:
		return parseYAML(text)
	case Dotenv:
		return parseDotenv(text), nil
	default:
		return parseJSON(text)
	}
}

// Load reads and parses one of the user's files.
func Load(path string) (Tree, error) {
	text, err := ReadFile(path)
	if err != nil {
		return nil, err
	}
	return FormatOf(path).Parse(text)
}

// ReadFile reads a regular file of at most MaxSize, following links.
func ReadFile(path string) ([]byte, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return Read(f)
}

// Read is ReadFile for a file that is already open.
func Read(f *os.File) ([]byte, error) {
	info, err := f.Stat()
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
	}
	text := bytes.NewBuffer(make([]byte, 0, min(info.Size(), MaxSize)+bytes.MinRead))
	if _, err := text.ReadFrom(io.LimitReader(f, MaxSize+1)); err != nil {
		return nil, err
	}
	if text.Len() > MaxSize {
		return nil, fmt.Errorf("it is larger than %d MiB", MaxSize>>20)
	}
	return text.Bytes(), nil
}
