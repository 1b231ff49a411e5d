// Package scrub puts stand-ins back where a server echoes a secret.
//
// It finds a secret as it is and in the encodings that Forms lists, however the
// bytes are cut into chunks, compressed or framed. It cannot find one that the
// server has changed in any other way, or sends only a part of.
package scrub

import (
	"cmp"
	"encoding/binary"
	"net/http"
	"slices"
	"strings"
)

// Pair is a text to look for and what to put in its place.
type Pair struct{ Real, StandIn string }

const (
	gramSize  = 4
	gramBits  = 16
	maxWindow = 64
)

// Set finds many texts in one pass. Where matches overlap the leftmost wins,
// and then the longest. A Set is never changed, so goroutines can share it.
//
// Every text starts with a window of the same length, so any match holds one
// whole four-byte gram out of those sampled a stride apart. The search reads
// only the samples, and looks closer where one is in the table of grams.
type Set struct {
	// pairs has the longest first.
	pairs  []Pair
	starts [256]bool
	grams  [1 << gramBits / 64]uint64
	// stride is zero if some text is shorter than a gram.
	stride      int
	keepsLength bool
}

// NewSet returns a Set of the pairs. Of two with one Real, the first counts.
func NewSet(pairs ...Pair) *Set {
	s := &Set{keepsLength: true}
	window := maxWindow
	for _, pair := range pairs {
		if pair.Real == "" || slices.ContainsFunc(s.pairs, func(p Pair) bool { return p.Real == pair.Real }) {
			continue
		}
		s.pairs = append(s.pairs, pair)
		s.starts[pair.Real[0]] = true
		s.keepsLength = s.keepsLength && len(pair.Real) == len(pair.StandIn)
		window = min(window, len(pair.Real))
	}
	slices.SortStableFunc(s.pairs, func(a, b Pair) int { return cmp.Compare(len(b.Real), len(a.Real)) })
	s.stride = max(window-gramSize+1, 0)
	for _, pair := range s.pairs {
		head := []byte(pair.Real[:window])
		for i := range s.stride {
			h := hashGram(head[i:])
			s.grams[h/64] |= 1 << (h % 64)
		}
	}
	return s
}

// With returns a Set that has more pairs.
func (s *Set) With(pairs ...Pair) *Set {
	if len(pairs) == 0 {
		return s
	}
	return NewSet(slices.Concat(pairs, s.pairs)...)
}

// KeepsLength reports whether cleaning leaves every byte at its offset.
func (s *Set) KeepsLength() bool { return s.keepsLength }

// Longest returns the length of the longest text that is looked for.
func (s *Set) Longest() int {
	if len(s.pairs) == 0 {
		return 0
	}
	return len(s.pairs[0].Real)
}

// String cleans a whole text.
func (s *Set) String(text string) string {
	stream := Stream{set: s}
	return string(stream.Next([]byte(text), true))
}

// Header cleans the values of h, and drops a field whose name holds a secret.
func (s *Set) Header(h http.Header) {
	for name, values := range h {
		// A name's case is lost by the time it gets here.
		lower := strings.ToLower(name)
		if slices.ContainsFunc(s.pairs, func(p Pair) bool {
			return len(p.Real) >= minDistinct && len(p.Real) <= len(lower) && strings.Contains(lower, strings.ToLower(p.Real))
		}) {
			delete(h, name)
			continue
		}
		for i, value := range values {
			values[i] = s.String(value)
		}
	}
}

func hashGram(b []byte) uint32 {
	const goldenRatio = 0x9e3779b1
	return binary.LittleEndian.Uint32(b) * goldenRatio >> (32 - gramBits)
}

// find returns the first match in data that starts at or after from, or nil.
func (s *Set) find(data []byte, from int) (int, *Pair) {
	if s.stride == 0 {
		return s.findBetween(data, from, len(data))
	}
	for at := from + s.stride - 1; at+gramSize <= len(data); at += s.stride {
		if h := hashGram(data[at:]); s.grams[h/64]&(1<<(h%64)) == 0 {
			continue
		}
		if start, pair := s.findBetween(data, at-s.stride+1, at+1); pair != nil {
			return start, pair
		}
	}
	return 0, nil
}

func (s *Set) findBetween(data []byte, from, to int) (int, *Pair) {
	for start := from; start < to; start++ {
		if !s.starts[data[start]] {
			continue
		}
		for i := range s.pairs {
			pair := &s.pairs[i]
			if end := start + len(pair.Real); end <= len(data) && string(data[start:end]) == pair.Real {
				return start, pair
			}
		}
	}
	return 0, nil
}

// undecided returns the first offset, at or after from, where the rest of data
// could still grow into a match; len(data) if there is none.
func (s *Set) undecided(data []byte, from int) int {
	for start := max(from, len(data)-s.Longest()+1); start < len(data); start++ {
		if !s.starts[data[start]] {
			continue
		}
		rest := data[start:]
		for _, pair := range s.pairs {
			if len(rest) < len(pair.Real) && string(rest) == pair.Real[:len(rest)] {
				return start
			}
		}
	}
	return len(data)
}
