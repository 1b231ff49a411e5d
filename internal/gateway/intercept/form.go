package intercept

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	// formPiece is how much of a body is checked before any of that is sent on.
	formPiece = 64 << 10
	// formOverlap is enough to see a field's name that two pieces share.
	formOverlap = 512
)

// formMethods are those that frameworks let a "_method" field ask for.
var formMethods = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}

// bodyKind is a way of writing fields in a body.
type bodyKind struct {
	// marks are what a Content-Type holds that some framework reads so.
	marks []string
	// field finds a "_method" field, and its value if that is plain and whole.
	field func() *regexp.Regexp
}

// PHP reads a dot in a name as an underscore.
var bodyKinds = []bodyKind{
	{[]string{"x-www-form-urlencoded"}, lazily(`(?i)[&;][ +]*[_.]method(?:\[\d*\])?=(?:([a-z]{1,20})[&;\r\n])?`)},
	{[]string{"multipart/"}, lazily(`(?i)[;:]\s*name\*?=(?:[\w-]*'')?["']?[_.]method\b["']?(?:\r\n\r\n([a-z]{1,20})\r\n)?`)},
	{[]string{"/json", "+json"}, lazily(`(?i)[{,\s]"_method"(?:\s*:\s*"([a-z]{1,20})"|\s*:|\s{64})`)},
}

func lazily(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// kindsOf returns the ways in which a framework might read the body as fields.
func kindsOf(h http.Header) []bodyKind {
	h = h.Clone()
	dropHopByHop(h) // "Connection" can name the type, which the server then never sees.
	contentType := strings.ToLower(strings.Join(h["Content-Type"], ","))
	// Rack reads a form where there is no type, or no boundary to go with multipart.
	if contentType == "" || strings.Contains(contentType, "multipart/") && !strings.Contains(contentType, "boundary=") {
		return bodyKinds[:1]
	}
	return slices.DeleteFunc(slices.Clone(bodyKinds), func(kind bodyKind) bool {
		return !slices.ContainsFunc(kind.marks, func(mark string) bool { return strings.Contains(contentType, mark) })
	})
}

// formGuard passes a body on piece by piece, and fails rather than pass one whose
// "_method" field the rules refuse. The server then never gets a whole request.
type formGuard struct {
	body  io.Reader
	kinds []bodyKind
	judge func(method string) *refusal
	// buffer has the end of the last piece, then this one; ready is yet to be read.
	buffer, ready []byte
	err           error
	refused       atomic.Pointer[refusal]
}

// guardForm checks the first piece now, so that most refused requests are never begun.
func (x *exchange) guardForm(kinds []bodyKind, judge func(string) *refusal) error {
	if coding := x.in.Header.Get("Content-Encoding"); coding != "" && coding != "identity" &&
		strings.Contains(strings.ToLower(x.in.Header.Get("Content-Type")), "form") {
		return &refusal{status: http.StatusForbidden, reason: "network.rules cannot check a compressed form for a _method field"}
	}
	guard := &formGuard{body: x.body.Reader, kinds: kinds, judge: judge, buffer: append(make([]byte, 0, formOverlap+formPiece+1), '&')}
	x.body.Reader = guard
	if guard.fill(); guard.refused.Load() != nil {
		return guard.err
	}
	return nil
}

func (g *formGuard) Read(p []byte) (int, error) {
	if len(g.ready) == 0 && g.err == nil {
		g.fill()
	}
	n := copy(p, g.ready)
	if g.ready = g.ready[n:]; len(g.ready) > 0 {
		return n, nil
	}
	return n, g.err
}

func (g *formGuard) fill() {
	kept := copy(g.buffer, g.buffer[max(len(g.buffer)-formOverlap, 0):])
	g.buffer = g.buffer[:kept]
	// Not io.ReadFull, which would make a cut body look like a short last piece.
	for g.err == nil && len(g.buffer) < kept+formPiece {
		var n int
		n, g.err = g.body.Read(g.buffer[len(g.buffer) : kept+formPiece])
		g.buffer = g.buffer[:len(g.buffer)+n]
	}
	text := unescape(g.buffer)
	if errors.Is(g.err, io.EOF) {
		text = append(text, '&')
	}
	if refused := g.check(text); refused != nil {
		g.refused.Store(refused)
		g.err = refused
		return
	}
	g.ready = g.buffer[kept:]
}

func (g *formGuard) check(text []byte) *refusal {
	if !bytes.Contains(bytes.ToLower(text), []byte("method")) {
		return nil
	}
	var matches [][][]byte
	for _, kind := range g.kinds {
		matches = append(matches, kind.field().FindAllSubmatch(text, -1)...)
	}
	for _, match := range matches {
		method := strings.ToUpper(string(match[1]))
		if method == "" {
			return &refusal{status: http.StatusForbidden, reason: "network.rules cannot tell what its _method field asks for"}
		}
		if refused := g.judge(method); refused != nil {
			return refused
		}
	}
	return nil
}

// unescape decodes %XX and \u00XX where they stand for a part of a word. Escaped
// punctuation stays, as it is data and parts no fields.
func unescape(text []byte) []byte {
	out := make([]byte, 0, len(text)+1)
	for i := 0; i < len(text); i++ {
		c, prefix := text[i], 0
		if c == '%' {
			prefix = len("%")
		} else if c == '\\' && bytes.HasPrefix(text[i:], []byte(`\u00`)) {
			prefix = len(`\u00`)
		}
		if end := i + prefix + 2; prefix > 0 && end <= len(text) {
			n, err := strconv.ParseUint(string(text[end-2:end]), 16, 8)
			if b := byte(n); err == nil && ('a' <= b|0x20 && b|0x20 <= 'z' || strings.IndexByte("_. []", b) >= 0) {
				c, i = b, end-1
			}
		}
		out = append(out, c)
	}
	return out
}
