package scrub

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"
)

// The parts of a WebSocket frame's first two bytes (RFC 6455, section 5.2).
const (
	finalBit     = 0x80
	reservedBits = 0x70
	opcodeBits   = 0x0f
	controlBit   = 0x08
	maskBit      = 0x80
	length16     = 126
	length64     = 127
	maxControl   = 125
)

// maxFrame is the most of a frame that is held; a longer one goes on in fragments.
const maxFrame = 1 << 20

var errFrame = errors.New("the server sent a WebSocket frame that cannot be checked for secrets")

// CopyFrames cleans the messages that a WebSocket server sends, until it closes.
// A compressed or masked frame is an error.
func (s *Set) CopyFrames(dst io.Writer, src io.Reader) error {
	in := bufio.NewReader(src)
	message := Stream{set: s}
	var payload, frame []byte
	for {
		flags, length, err := readFrameHeader(in)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for opcode, more := flags&opcodeBits, true; more; opcode = 0 {
			size := int(min(length, maxFrame))
			payload = slices.Grow(payload[:0], size)[:size]
			if _, err := io.ReadFull(in, payload); err != nil {
				return err
			}
			length -= uint64(size)
			more = length > 0
			final := flags&finalBit != 0 && !more
			var clean []byte
			if opcode&controlBit != 0 {
				// It may come between two fragments, and is no part of their message.
				clean = []byte(s.String(string(payload)))
				clean = clean[:min(len(clean), maxControl)]
			} else {
				clean = message.Next(payload, final)
			}
			frame = appendFrame(frame[:0], opcode, final, clean)
			if _, err := dst.Write(frame); err != nil {
				return err
			}
		}
	}
}

func readFrameHeader(in io.Reader) (flags byte, length uint64, err error) {
	var head [2]byte
	if _, err := io.ReadFull(in, head[:]); err != nil {
		return 0, 0, err
	}
	flags, length = head[0], uint64(head[1])
	if flags&reservedBits != 0 || head[1]&maskBit != 0 || flags&controlBit != 0 && length > maxControl {
		return 0, 0, errFrame
	}
	var long [8]byte
	switch length {
	case length16:
		_, err = io.ReadFull(in, long[6:])
	case length64:
		_, err = io.ReadFull(in, long[:])
	default:
		return flags, length, nil
	}
	return flags, binary.BigEndian.Uint64(long[:]), err
}

func appendFrame(frame []byte, opcode byte, final bool, payload []byte) []byte {
	if final {
		opcode |= finalBit
	}
	switch size := len(payload); {
	case size < length16:
		frame = append(frame, opcode, byte(size))
	case size <= math.MaxUint16:
		frame = binary.BigEndian.AppendUint16(append(frame, opcode, length16), uint16(size))
	default:
		frame = binary.BigEndian.AppendUint64(append(frame, opcode, length64), uint64(size))
	}
	return append(frame, payload...)
}
