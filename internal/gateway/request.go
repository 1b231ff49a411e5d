package gateway

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

const (
	maxHead = 64 << 10

	errLongHead   = malformed("an HTTP request's head is longer than 64 KiB")
	errBadRequest = malformed("an HTTP request is malformed")
	errBadLength  = malformed("an HTTP request's length is ambiguous")
)

// request is the head of an HTTP/1 request. Unlike net/http's, it keeps the
// bytes as they came, so that the server gets what the client sent. Whatever
// servers could frame in two ways is refused.
type request struct {
	head                    []byte
	method, target, version string
	fields                  []field
	length                  int64
	chunked                 bool
}

type field struct{ name, value string }

func isToken(word []byte) bool { return httpguts.ValidHeaderFieldName(string(word)) }

// appendLine appends the next line to head, which may grow to maxHead.
func appendLine(head []byte, from *bufio.Reader) ([]byte, error) {
	for {
		piece, err := from.ReadSlice('\n')
		if head = append(head, piece...); len(head) > maxHead {
			return nil, errLongHead
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return head, err
		}
	}
}

// lineText drops a line's end. A carriage return elsewhere ends a line for some servers only.
func lineText(line []byte) (string, error) {
	text := strings.TrimSuffix(strings.TrimSuffix(string(line), "\n"), "\r")
	if strings.ContainsAny(text, "\r\x00") {
		return "", errBadRequest
	}
	return text, nil
}

// nextRequest reads a whole head.
func nextRequest(from *bufio.Reader) (*request, error) {
	for {
		line, err := appendLine(nil, from)
		if err != nil {
			return nil, err
		}
		if len(bytes.TrimSpace(line)) > 0 {
			return readRequest(from, line)
		}
	}
}

// readRequest reads the rest of the head that line begins.
func readRequest(from *bufio.Reader, line []byte) (*request, error) {
	text, err := lineText(line)
	words := strings.Fields(text)
	if err != nil || len(words) < 3 {
		return nil, errBadRequest
	}
	last := len(words) - 1
	r := &request{head: line, method: words[0], target: strings.Join(words[1:last], "%20"), version: words[last]}
	for {
		start := len(r.head)
		if r.head, err = appendLine(r.head, from); err != nil {
			return nil, err
		}
		if text, err = lineText(r.head[start:]); err != nil {
			return nil, err
		}
		if text == "" {
			return r, r.readFraming()
		}
		name, value, ok := strings.Cut(text, ":")
		if !ok || !httpguts.ValidHeaderFieldName(name) {
			return nil, errBadRequest
		}
		r.fields = append(r.fields, field{name, strings.Trim(value, " \t")})
	}
}

func (r *request) values(name string) (values []string) {
	for _, f := range r.fields {
		if strings.EqualFold(f.name, name) {
			values = append(values, f.value)
		}
	}
	return values
}

func (r *request) readFraming() error {
	lengths, codings := slices.Compact(r.values("Content-Length")), r.values("Transfer-Encoding")
	switch {
	case len(lengths)+len(codings) > 1:
		return errBadLength
	case len(codings) == 1:
		if r.chunked = true; !strings.EqualFold(codings[0], "chunked") || r.version != "HTTP/1.1" {
			return errBadLength
		}
	case len(lengths) == 1:
		length, err := strconv.ParseUint(lengths[0], 10, 63)
		if r.length = int64(length); err != nil {
			return errBadLength
		}
	}
	return nil
}

// switches reports whether another protocol may follow the request.
func (r *request) switches() bool { return r.method == "CONNECT" || len(r.values("Upgrade")) > 0 }

// splitTarget returns the host and port in the target, if it has any, and its path.
func (r *request) splitTarget() (authority, path string) {
	if r.method == "CONNECT" && !strings.HasPrefix(r.target, "/") {
		return r.target, ""
	}
	scheme, rest, absolute := strings.Cut(r.target, "://")
	if !absolute || strings.ContainsAny(scheme, "/?") {
		return "", r.target
	}
	if end := strings.IndexAny(rest, "/?#"); end >= 0 {
		return rest[:end], "/" + strings.TrimPrefix(rest[end:], "/")
	}
	return rest, "/"
}

// hosts returns every host that a server might take the request to be for.
func (r *request) hosts() []string {
	authority, _ := r.splitTarget()
	hosts := append(r.values("Host"), authority)
	for i := range hosts {
		hosts[i] = hostOf(hosts[i])
	}
	return hosts
}

// hostOf drops the port, and a password, which must not reach the log.
func hostOf(authority string) string {
	authority = authority[strings.LastIndexByte(authority, '@')+1:]
	if host, port, err := net.SplitHostPort(authority); err == nil && strings.Trim(port, "0123456789") == "" {
		return host
	}
	return authority
}

// rewrite returns the head with another target, without the fields meant for a
// proxy, and with set in place of any of the same names.
func (r *request) rewrite(target string, set ...field) []byte {
	head := []byte(r.method + " " + target + " " + r.version + "\r\n")
	kept := slices.DeleteFunc(slices.Clone(r.fields), func(f field) bool {
		return strings.HasPrefix(strings.ToLower(f.name), "proxy-") ||
			slices.ContainsFunc(set, func(s field) bool { return strings.EqualFold(s.name, f.name) })
	})
	for _, f := range append(kept, set...) {
		head = append(head, f.name+": "+f.value+"\r\n"...)
	}
	return append(head, "\r\n"...)
}

// copyBody passes the body on as it comes, up to where the next request begins.
func (r *request) copyBody(to io.Writer, from *bufio.Reader) error {
	if !r.chunked {
		return copyExactly(to, from, r.length)
	}
	for {
		text, err := copyChunkLine(to, from)
		if err != nil {
			return err
		}
		digits, _, _ := strings.Cut(text, ";")
		size, err := strconv.ParseUint(strings.TrimRight(digits, " \t"), 16, 63)
		if err != nil {
			return errBadLength
		}
		if err := copyExactly(to, from, int64(size)); err != nil {
			return err
		}
		text, err = copyChunkLine(to, from)
		for size == 0 && err == nil && text != "" { // trailers
			text, err = copyChunkLine(to, from)
		}
		if err == nil && text != "" {
			return errBadLength
		}
		if err != nil || size == 0 {
			return err
		}
	}
}

func copyChunkLine(to io.Writer, from *bufio.Reader) (string, error) {
	line, err := appendLine(nil, from)
	if err != nil {
		return "", err
	}
	text, err := lineText(line)
	if err != nil || !bytes.HasSuffix(line, []byte("\r\n")) {
		return "", errBadLength
	}
	_, err = to.Write(line)
	return text, err
}

func copyExactly(to io.Writer, from io.Reader, n int64) error {
	if n == 0 {
		return nil
	}
	_, err := io.CopyN(to, from, n)
	return err
}
