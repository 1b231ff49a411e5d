package scrub

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var formats = []struct {
	coding string
	writer func(io.Writer) compressor
	reader func(io.Reader) io.Reader
}{
	{"gzip", func(w io.Writer) compressor { return gzip.NewWriter(w) }, func(r io.Reader) io.Reader { return must(gzip.NewReader(r)) }},
	{"deflate", func(w io.Writer) compressor { return zlib.NewWriter(w) }, func(r io.Reader) io.Reader { return must(zlib.NewReader(r)) }},
	{"deflate", func(w io.Writer) compressor { return must(flate.NewWriter(w, 6)) }, func(r io.Reader) io.Reader { return flate.NewReader(r) }},
	{"br", func(w io.Writer) compressor { return brotli.NewWriter(w) }, func(r io.Reader) io.Reader { return brotli.NewReader(r) }},
	{"zstd", func(w io.Writer) compressor { return must(zstd.NewWriter(w)) }, func(r io.Reader) io.Reader {
		return must(zstd.NewReader(r, zstd.WithDecoderConcurrency(1)))
	}},
}

// The second event is not sent until the first has arrived, so one that is held up hangs.
func TestCompressedStreamsAreCleanedAsTheyCome(t *testing.T) {
	for _, format := range formats {
		t.Run(format.coding, func(t *testing.T) {
			src, server := io.Pipe()
			client, dst := io.Pipe()
			go func() { dst.CloseWithError(NewSet(key).CopyCoded(dst, src, []string{format.coding})) }()
			arrived := make(chan struct{})
			go func() {
				w := format.writer(server)
				_, _ = io.WriteString(w, "first\n"+key.Real[:9])
				_ = w.Flush()
				<-arrived
				_, _ = io.WriteString(w, key.Real[9:])
				server.CloseWithError(w.Close())
			}()
			r := format.reader(client)
			first := make([]byte, len("first\n"))
			must(io.ReadFull(r, first))
			close(arrived)
			if got := string(first) + string(must(io.ReadAll(r))); got != "first\n"+key.StandIn {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestStackedCodings(t *testing.T) {
	var in, out bytes.Buffer
	outer := brotli.NewWriter(&in)
	inner := gzip.NewWriter(outer)
	must(io.WriteString(inner, key.Real))
	err := errors.Join(inner.Close(), outer.Close(), NewSet(key).CopyCoded(&out, &in, must(Codings([]string{"GZIP, br"}))))
	if got := must(io.ReadAll(must(gzip.NewReader(brotli.NewReader(&out))))); err != nil || string(got) != key.StandIn {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestUnknownCodings(t *testing.T) {
	if _, err := Codings([]string{"gzip", "compress"}); !errors.Is(err, ErrCoding) {
		t.Errorf("got %v", err)
	}
	for offered, want := range map[string]string{"dcb, gzip;q=0.5, *, br": "gzip;q=0.5, br", "xz": "identity"} {
		if got := Accept([]string{offered}); got != want {
			t.Errorf("Accept(%q) = %q, want %q", offered, got, want)
		}
	}
}

func FuzzCopyCoded(f *testing.F) {
	for i, format := range formats {
		var b bytes.Buffer
		w := format.writer(&b)
		must(io.WriteString(w, "a "+key.Real))
		_ = w.Close()
		f.Add(uint8(i), b.Bytes())
	}
	f.Fuzz(func(t *testing.T, pick uint8, data []byte) {
		coding := formats[int(pick)%len(formats)].coding
		var out bytes.Buffer
		if NewSet(key).CopyCoded(&out, bytes.NewReader(data), []string{coding}) != nil || len(data) == 0 {
			return
		}
		r, _, err := recode(coding, out.Bytes(), &out, io.Discard)
		if got := must(io.ReadAll(must(r, err))); bytes.Contains(got, []byte(key.Real)) {
			t.Errorf("the secret is in %q", got)
		}
	})
}

// messages joins the data frames of a stream, and lists the control frames apart.
func messages(stream *bytes.Buffer) (all []string) {
	text := ""
	for stream.Len() > 0 {
		flags, length, _ := readFrameHeader(stream)
		payload := string(stream.Next(int(length)))
		if flags&controlBit != 0 {
			all = append(all, payload)
		} else if text += payload; flags&finalBit != 0 {
			all, text = append(all, text), ""
		}
	}
	return all
}

func TestFrames(t *testing.T) {
	const text, ping = 1, 9
	filler := strings.Repeat("x", maxFrame-5)
	in := appendFrame(nil, text, false, []byte("a "+key.Real[:7]))
	in = appendFrame(in, ping, true, []byte(key.Real))
	in = appendFrame(in, 0, true, []byte(key.Real[7:]+" sk-"))
	in = appendFrame(in, text, true, []byte(filler+key.Real))
	var out bytes.Buffer
	err := NewSet(key).CopyFrames(&out, bytes.NewReader(in))
	got := strings.ReplaceAll(strings.Join(messages(&out), "|"), filler, "…")
	if want := key.StandIn + "|a " + key.StandIn + " sk-|…" + key.StandIn; err != nil || got != want {
		t.Errorf("got %.200q, %v; want %q", got, err, want)
	}
	compressed := appendFrame(nil, text|0x40, true, []byte("x"))
	if err := NewSet(key).CopyFrames(&out, bytes.NewReader(compressed)); !errors.Is(err, errFrame) {
		t.Errorf("a compressed frame gave %v", err)
	}
}

func FuzzCopyFrames(f *testing.F) {
	f.Add(appendFrame(appendFrame(nil, 1, false, []byte(key.Real[:4])), 0, true, []byte(key.Real[4:])))
	f.Fuzz(func(t *testing.T, data []byte) {
		var out bytes.Buffer
		_ = NewSet(key).CopyFrames(&out, bytes.NewReader(data))
		if got := strings.Join(messages(&out), "\n"); strings.Contains(got, key.Real) {
			t.Errorf("the secret is in %q", got)
		}
	})
}
