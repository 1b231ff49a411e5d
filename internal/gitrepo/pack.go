package gitrepo

import (
	"bufio"
	"encoding/binary"
	"io"
	"math"
	"os"
	"sort"
)

// pack is a pack file with its index, which is of version 2: a header, the ids
// in order, their checksums, their offsets, and the offsets past 2 GiB.
type pack struct {
	index, data *os.File
	count       int64
}

const packIndexHeader = 8 + 256*4

func openPack(name string, hashSize int) *pack {
	p := &pack{index: openRegular(name + ".idx"), data: openRegular(name + ".pack")}
	if p.index != nil && p.data != nil && string(p.bytesAt(0, 8)) == "\xfftOc\x00\x00\x00\x02" {
		p.count = int64(binary.BigEndian.Uint32(p.bytesAt(packIndexHeader-4, 4)))
		if info, err := p.index.Stat(); err == nil && info.Size() >= packIndexHeader+p.count*int64(hashSize+8) {
			return p
		}
	}
	_, _ = p.index.Close(), p.data.Close()
	return nil
}

// bytesAt reads from the index, and gives zeros past its end.
func (p *pack) bytesAt(offset, size int64) []byte {
	data := make([]byte, size)
	_, _ = p.index.ReadAt(data, offset)
	return data
}

func (p *pack) find(id ID) (offset int64, found bool) {
	const large = 1 << 31
	size := int64(len(id))
	idAt := func(i int) ID { return ID(p.bytesAt(packIndexHeader+int64(i)*size, size)) }
	i := sort.Search(int(p.count), func(i int) bool { return idAt(i) >= id })
	if int64(i) == p.count || idAt(i) != id {
		return 0, false
	}
	offsets := packIndexHeader + p.count*(size+4)
	if offset = int64(binary.BigEndian.Uint32(p.bytesAt(offsets+4*int64(i), 4))); offset >= large {
		offset = int64(binary.BigEndian.Uint64(p.bytesAt(offsets+4*p.count+8*(offset-large), 8)) & math.MaxInt64)
	}
	return offset, true
}

// unpack returns the commit or tree at an offset, or nothing.
func (s *Store) unpack(p *pack, offset int64, depth int) object {
	const commit, tree, deltaByOffset, deltaByID, maxDepth = 1, 2, 6, 7, 4096
	if offset <= 0 || depth > maxDepth || s.budget < 0 {
		return object{}
	}
	r := bufio.NewReader(io.NewSectionReader(p.data, offset, maxObject))
	next := func() byte {
		b, _ := r.ReadByte()
		return b
	}
	first := next()
	for b, n := first, 0; b >= 0x80 && n < binary.MaxVarintLen64; n++ {
		b = next()
	}
	var base int64
	switch first >> 4 & 7 {
	case commit:
		return object{"commit", s.inflate(r)}
	case tree:
		return object{"tree", s.inflate(r)}
	case deltaByOffset:
		b := next()
		for base = int64(b & 0x7f); b >= 0x80 && base < 1<<48; base = (base+1)<<7 | int64(b&0x7f) {
			b = next()
		}
		base = offset - base
	case deltaByID:
		id := make([]byte, s.hashSize)
		_, _ = io.ReadFull(r, id)
		base, _ = p.find(ID(id))
	default:
		return object{}
	}
	delta := s.inflate(r)
	o := s.unpack(p, base, depth+1)
	o.data = patch(o.data, delta)
	if s.budget -= len(o.data); s.budget < 0 {
		return object{}
	}
	return o
}

// patch applies a delta. A bad one gives content that matches no id.
func patch(base, delta []byte) (result []byte) {
	next := func() (b int) {
		if len(delta) > 0 {
			b, delta = int(delta[0]), delta[1:]
		}
		return b
	}
	// The sizes of the base and of the result come first.
	for sizes := 0; sizes < 2; {
		if next() < 0x80 {
			sizes++
		}
	}
	for len(delta) > 0 && len(result) <= maxObject {
		op := next()
		if op < 0x80 {
			op = min(op, len(delta))
			result, delta = append(result, delta[:op]...), delta[op:]
			continue
		}
		var fields int
		for i := range 7 {
			if op&(1<<i) != 0 {
				fields |= next() << (8 * i)
			}
		}
		from, size := fields&math.MaxUint32, fields>>32
		if size == 0 {
			size = 1 << 16
		}
		if from+size > len(base) {
			return nil
		}
		result = append(result, base[from:from+size]...)
	}
	return result
}
