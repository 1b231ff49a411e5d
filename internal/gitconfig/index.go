package gitconfig

import (
	"bufio"
	"encoding/binary"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"paddock/internal/gitrepo"
	"paddock/internal/plan"
)

// readIndex returns the size, mode and time that git has recorded for those of names
// that are tracked files. An index that it cannot read tracks nothing.
func readIndex(repo gitrepo.Repo, names []string) map[string]plan.Blank {
	f, err := os.OpenFile(repo.GitDir+"/index", os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	hashSize := 20
	if config, _ := gitrepo.ReadConfig(repo.CommonDir + "/config"); config.Get("extensions.objectformat") == "sha256" {
		hashSize = 32
	}
	return parseIndex(bufio.NewReaderSize(f, 64<<10), hashSize, names)
}

// parseIndex reads versions 2 to 4 of the format, as far as the last of names.
func parseIndex(r *bufio.Reader, hashSize int, names []string) map[string]plan.Blank {
	const (
		statSize, timeAt, modeAt, sizeAt = 40, 8, 24, 36
		extended, regular                = 0x4000, 0o100000
	)
	order, found := binary.BigEndian, map[string]plan.Blank{}
	var header [12]byte
	if _, err := io.ReadFull(r, header[:]); err != nil || string(header[:4]) != "DIRC" || len(names) == 0 {
		return found
	}
	wanted := map[string]bool{}
	for _, name := range names {
		wanted[name] = true
	}
	compressed, last := order.Uint32(header[4:]) == 4, slices.Max(names)
	fixed := make([]byte, statSize+hashSize+2)
	var name []byte
	for range order.Uint32(header[8:]) {
		if _, err := io.ReadFull(r, fixed); err != nil {
			break
		}
		size, keep := len(fixed), 0
		if order.Uint16(fixed[size-2:])&extended != 0 {
			skipped, _ := r.Discard(2)
			size += skipped
		}
		if compressed {
			keep = len(name) - readOffset(r)
		}
		rest, err := r.ReadSlice(0)
		if err != nil || keep < 0 || keep > len(name) {
			break
		}
		if name = append(name[:keep], rest[:len(rest)-1]...); string(name) > last {
			break
		}
		if !compressed {
			_, _ = r.Discard(-(size + len(rest)) & 7)
		}
		if mode := order.Uint32(fixed[modeAt:]); wanted[string(name)] && mode&0o170000 == regular {
			found[string(name)] = plan.Blank{
				Size: int(order.Uint32(fixed[sizeAt:])), Mode: fs.FileMode(mode & 0o777), ModTime: int64(order.Uint32(fixed[timeAt:])),
			}
		}
	}
	return found
}

// readOffset reads git's own form of a variable-length number.
func readOffset(r *bufio.Reader) int {
	value := 0
	for range 4 {
		b, err := r.ReadByte()
		if value |= int(b & 0x7f); err != nil || b < 0x80 {
			break
		}
		value = (value + 1) << 7
	}
	return value
}
