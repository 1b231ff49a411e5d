package gateway

import (
	"io"
	"slices"

	"golang.org/x/net/http2/hpack"
)

const (
	frameHeader       = 9
	frameHeaders      = 0x1
	frameContinuation = 0x9
	flagEndHeaders    = 0x4
	flagPadded        = 0x8
	flagPriority      = 0x20

	errBadFrame = malformed("an HTTP/2 request is malformed or too long")
)

// passHTTP2 follows HTTP/2 without TLS, as gRPC speaks it, to the stream's end.
// line is the first line of its preface.
func (in inspector) passHTTP2(line []byte, sent int) error {
	if _, err := in.to.Write(line[sent:]); err != nil {
		return err
	}
	if err := copyExactly(in.to, in.from, int64(len("\r\nSM\r\n\r\n"))); err != nil {
		return err
	}
	const firstTableSize = 4096
	var refused error
	decoder := hpack.NewDecoder(firstTableSize, func(f hpack.HeaderField) {
		if refused == nil && (f.Name == ":authority" || f.Name == "host") {
			refused = in.judge(claim{unsafeHost: hostOf(f.Value), source: "an HTTP/2 request"})
		}
	})
	decoder.SetAllowedMaxDynamicTableSize(maxHead)
	decoder.SetMaxStringLength(maxHead)
	for {
		frame := make([]byte, frameHeader)
		if _, err := io.ReadFull(in.from, frame); err != nil {
			return err
		}
		size := int(frame[0])<<16 | int(frame[1])<<8 | int(frame[2])
		if kind := frame[3]; kind == frameHeaders || kind == frameContinuation {
			var err error
			if frame, err = readFields(in.from, frame, size, decoder); err != nil {
				return err
			}
			size = 0
		}
		if refused != nil {
			return refused
		}
		if _, err := in.to.Write(frame); err != nil {
			return err
		}
		if err := copyExactly(in.to, in.from, int64(size)); err != nil {
			return err
		}
	}
}

// readFields completes a frame of header fields, and gives them to decoder.
func readFields(from io.Reader, frame []byte, size int, decoder *hpack.Decoder) ([]byte, error) {
	if size > maxHead {
		return nil, errBadFrame
	}
	frame = slices.Grow(frame, size)[:frameHeader+size]
	kind, flags, block := frame[3], frame[4], frame[frameHeader:]
	if _, err := io.ReadFull(from, block); err != nil {
		return nil, err
	}
	start, end := 0, size
	if kind == frameHeaders && flags&flagPadded != 0 && size > 0 {
		start, end = 1, size-int(block[0])
	}
	if kind == frameHeaders && flags&flagPriority != 0 {
		start += 5
	}
	if start > end {
		return nil, errBadFrame
	}
	if _, err := decoder.Write(block[start:end]); err != nil || flags&flagEndHeaders != 0 && decoder.Close() != nil {
		return nil, errBadFrame
	}
	return frame, nil
}
