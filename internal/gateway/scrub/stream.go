package scrub

import (
	"errors"
	"io"
	"sync"
)

const bufferSize = 256 << 10

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// Stream cleans a text that comes in pieces. It holds back only an end that is
// the start of a secret.
type Stream struct {
	set               *Set
	held, joined, out []byte
}

// Next takes a piece and returns what can be passed on, which is good until the
// next call. After the last piece the Stream is ready for another text.
func (s *Stream) Next(piece []byte, last bool) []byte {
	data := piece
	if len(s.held) > 0 {
		s.joined = append(append(s.joined[:0], s.held...), piece...)
		data = s.joined
	}
	done, hold := 0, len(data)
	if !last {
		hold = s.set.undecided(data, 0)
	}
	s.out = s.out[:0]
	for {
		start, pair := s.set.find(data, done)
		if pair == nil || start >= hold {
			break
		}
		s.out = append(append(s.out, data[done:start]...), pair.StandIn...)
		if done = start + len(pair.Real); done > hold {
			hold = s.set.undecided(data, done)
		}
	}
	s.held = append(s.held[:0], data[hold:]...)
	if done == 0 {
		return data[:hold]
	}
	s.out = append(s.out, data[done:hold]...)
	return s.out
}

// Copy cleans src into dst, with one write for each read. If src fails, what
// was held back is dropped: it may be most of a secret.
func (s *Set) Copy(dst io.Writer, src io.Reader) error {
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	stream := Stream{set: s}
	for {
		n, readErr := src.Read(buffer[:])
		last := errors.Is(readErr, io.EOF)
		if clean := stream.Next(buffer[:n], last); len(clean) > 0 {
			if _, err := dst.Write(clean); err != nil {
				return err
			}
		}
		if last {
			return nil
		}
		if readErr != nil {
			return readErr
		}
	}
}
