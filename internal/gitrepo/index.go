package gitrepo

import (
	"bytes"
	"crypto/sha1" //nolint:gosec // git names objects by it
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"
)

// MaxIndex is the most that is read of an index: some two million files.
const MaxIndex = 256 << 20

var errBadIndex = errors.New("not a valid git index")

// HashSize returns the length of an object's id in the repository.
func HashSize(commonDir string) int {
	config, _ := ReadConfig(filepath.Join(commonDir, "config"))
	if config.Get("extensions.objectformat") == "sha256" {
		return 32
	}
	return 20
}

// IndexEntry is one file in an index.
type IndexEntry struct {
	UnsafePath, ID []byte
	// Mode and Flags are as stored.
	Mode, Flags []byte
}

// IndexSum returns a digest of what an index stages. It leaves out the file
// times, which any `git status` may refresh.
func IndexSum(data []byte, hashSize int) ([]byte, error) {
	hash := sha256.New()
	err := WalkIndex(data, hashSize, func(e IndexEntry) {
		for _, field := range [][]byte{e.Mode, e.ID, e.Flags, e.UnsafePath, {0}} {
			hash.Write(field)
		}
	})
	return hash.Sum(nil), err
}

// WalkIndex calls visit for each entry of an index of version 2, 3 or 4. The
// entry is valid only during the call.
func WalkIndex(data []byte, hashSize int, visit func(IndexEntry)) error {
	const (
		headerSize, statSize = 12, 40
		extended, lengthMask = 0x4000, 0xfff
	)
	if len(data) < headerSize || string(data[:4]) != "DIRC" {
		return errBadIndex
	}
	compressed := binary.BigEndian.Uint32(data[4:]) == 4
	rest := data[headerSize:]
	var path []byte
	for range binary.BigEndian.Uint32(data[8:]) {
		at := statSize + hashSize + 2
		if len(rest) < at+2 {
			return errBadIndex
		}
		flags := binary.BigEndian.Uint16(rest[at-2:])
		if flags&extended != 0 {
			at += 2
		}
		entry := IndexEntry{Mode: rest[24:28], ID: rest[statSize : statSize+hashSize], Flags: rest[statSize+hashSize : at]}
		kept := 0
		if compressed {
			dropped, size := varint(rest[at:])
			if kept, at = len(path)-dropped, at+size; size == 0 || kept < 0 {
				return errBadIndex
			}
		}
		length := bytes.IndexByte(rest[at:], 0)
		// Git believes the stated length, so one that lies would hide later entries.
		if length < 0 || min(kept+length, lengthMask) != int(flags&lengthMask) {
			return errBadIndex
		}
		path = append(path[:kept], rest[at:at+length]...)
		entry.UnsafePath = path
		visit(entry)
		if at += length + 1; !compressed {
			at = (at + 7) &^ 7
		}
		rest = rest[min(at, len(rest)):]
	}
	return nil
}

// varint reads git's offset encoding; a size of zero means that it is bad.
func varint(data []byte) (value, size int) {
	for i, b := range data[:min(len(data), 3)] {
		value = value<<7 | int(b&0x7f)
		if b < 0x80 {
			return value, i + 1
		}
		value++
	}
	return 0, 0
}

// BlobID returns the id that git gives a file with this content.
func BlobID(content []byte, hashSize int) []byte {
	hash := sha1.New() //nolint:gosec // git's choice
	if hashSize == sha256.Size {
		hash = sha256.New()
	}
	fmt.Fprintf(hash, "blob %d\x00", len(content))
	hash.Write(content)
	return hash.Sum(nil)
}
