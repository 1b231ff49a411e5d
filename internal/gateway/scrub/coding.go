package scrub

import (
	"bufio"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

const (
	maxCodings = 3
	// maxZstdWindow is four times what HTTP allows, and bounds a decoder's memory.
	maxZstdWindow = 32 << 20
)

// ErrCoding means that a body is compressed in a way that cannot be looked into.
var ErrCoding = errors.New("the response is compressed in a way that paddock cannot check for secrets")

func readable(coding string) bool {
	return slices.Contains([]string{"identity", "gzip", "x-gzip", "deflate", "br", "zstd"}, coding)
}

// Accept returns an Accept-Encoding value without the codings that CopyCoded
// cannot read.
func Accept(values []string) string {
	var kept []string
	for item := range strings.SplitSeq(strings.Join(values, ","), ",") {
		name, _, _ := strings.Cut(item, ";")
		if readable(strings.ToLower(strings.TrimSpace(name))) {
			kept = append(kept, strings.TrimSpace(item))
		}
	}
	if len(kept) == 0 {
		return "identity"
	}
	return strings.Join(kept, ", ")
}

// Codings parses the values of Content-Encoding, or returns ErrCoding.
func Codings(values []string) ([]string, error) {
	var codings []string
	for item := range strings.SplitSeq(strings.Join(values, ","), ",") {
		switch name := strings.ToLower(strings.TrimSpace(item)); {
		case name == "" || name == "identity":
		case !readable(name) || len(codings) == maxCodings:
			return nil, ErrCoding
		default:
			codings = append(codings, name)
		}
	}
	return codings, nil
}

// CopyCoded is Copy for a body in the given codings. The clean body is written
// in the same codings, so that the headers stay true, but with the least effort:
// it has only as far as the sandbox to go.
func (s *Set) CopyCoded(dst io.Writer, src io.Reader, codings []string) error {
	if len(codings) == 0 {
		return s.Copy(dst, src)
	}
	in := bufio.NewReaderSize(src, 32<<10)
	head, err := in.Peek(2)
	if len(head) == 0 && errors.Is(err, io.EOF) {
		return nil
	}
	outer := len(codings) - 1
	out := bufio.NewWriterSize(dst, 32<<10)
	decoder, encoder, err := recode(codings[outer], head, in, out)
	if err != nil {
		return err
	}
	defer func() { _ = decoder.Close() }()
	if err := s.CopyCoded(promptWriter{encoder, out}, decoder, codings[:outer]); err != nil {
		return err
	}
	// Trailers come only once the body has been read to its end.
	if _, err := io.Copy(io.Discard, in); err != nil {
		return err
	}
	return errors.Join(encoder.Close(), out.Flush())
}

type compressor interface {
	io.WriteCloser
	Flush() error
}

func recode(coding string, head []byte, src io.Reader, dst io.Writer) (io.ReadCloser, compressor, error) {
	switch coding {
	case "gzip", "x-gzip":
		r, readErr := gzip.NewReader(src)
		w, writeErr := gzip.NewWriterLevel(dst, gzip.NoCompression)
		return r, w, errors.Join(readErr, writeErr)
	case "deflate":
		// Some servers leave out the zlib wrapper, and clients put up with it.
		if len(head) < 2 || head[0]&0x0f != 8 || (int(head[0])<<8|int(head[1]))%31 != 0 {
			w, err := flate.NewWriter(dst, flate.NoCompression)
			return flate.NewReader(src), w, err
		}
		r, readErr := zlib.NewReader(src)
		w, writeErr := zlib.NewWriterLevel(dst, zlib.NoCompression)
		return r, w, errors.Join(readErr, writeErr)
	case "br":
		return io.NopCloser(brotli.NewReader(src)), brotli.NewWriterLevel(dst, brotli.BestSpeed), nil
	case "zstd":
		r, err := zstd.NewReader(src, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, nil, err
		}
		w, err := zstd.NewWriter(dst, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(128<<10), zstd.WithZeroFrames(true))
		return r.IOReadCloser(), w, err
	}
	return nil, nil, ErrCoding
}

// promptWriter keeps a compressor from sitting on an event of a stream.
type promptWriter struct {
	encoder compressor
	out     *bufio.Writer
}

func (w promptWriter) Write(p []byte) (int, error) {
	n, err := w.encoder.Write(p)
	return n, errors.Join(err, w.encoder.Flush(), w.out.Flush())
}
