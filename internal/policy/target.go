package policy

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Bounds on the work that one hostile request can cause.
const (
	maxRequestPath = 16 << 10
	maxReadings    = 256
)

// structural are the bytes whose encoded and plain forms may mean different
// things to a server, or to a pattern.
const structural = `/\;?#%.*`

// request is one request, in every way that a server might read it.
type request struct {
	methods []string
	paths   []string
	// services are the values of the query's "service", which git uses.
	services []string
}

func readRequest(method, target string) (request, error) {
	if scheme, rest, ok := strings.Cut(target, "://"); ok && !strings.ContainsAny(scheme, "/?#") {
		target = "/"
		if i := strings.IndexAny(rest, `/\?#`); i >= 0 {
			target += strings.TrimPrefix(rest[i:], "/")
		}
	}
	path, query, _ := strings.Cut(target, "?")
	if !strings.HasPrefix(path, "/") {
		return request{}, errors.New("its target is not a path")
	}
	paths, err := readings(path)
	if err != nil {
		return request{}, err
	}
	r := request{methods: []string{method}, paths: paths}
	for pair := range strings.FieldsFuncSeq(decodeFully(query), func(r rune) bool { return strings.ContainsRune("&;#?", r) }) {
		key, value, _ := strings.Cut(pair, "=")
		switch strings.ToLower(key) {
		case "service":
			r.services = append(r.services, strings.ToLower(value))
		case "_method": // many web frameworks take the method from here
			r.methods = append(r.methods, strings.ToUpper(value))
		}
	}
	if len(r.methods) > 2 {
		return request{}, errors.New("its query overrides the method more than once")
	}
	return r, nil
}

// readings returns what a path becomes under each order of the steps that
// servers, and the proxies before them, are known to take.
func readings(path string) ([]string, error) {
	if len(path) > maxRequestPath {
		return nil, errors.New("its path is too long to judge")
	}
	for i := range len(path) {
		if _, ok := escapeAt(path, i); path[i] == '%' && !ok {
			return nil, errors.New("its path has a malformed % escape")
		}
	}
	steps := [...]func(string) string{decodeOnce, decodeDots, forwardSlashes, cutParams, cutAllParams, cutQuery, mergeSlashes, resolveDots}
	found := []string{decode(path, structural)}
	for i := 0; i < len(found); i++ {
		if !utf8.ValidString(found[i]) || strings.ContainsFunc(found[i], unicode.IsControl) {
			return nil, errors.New("its path holds a control byte or is not UTF-8")
		}
		for _, step := range steps {
			if next := step(found[i]); !slices.Contains(found, next) {
				found = append(found, next)
			}
		}
		if len(found) > maxReadings {
			return nil, errors.New("its path can be read in too many ways")
		}
	}
	return found, nil
}

func escapeAt(text string, i int) (byte, bool) {
	if text[i] != '%' || i+3 > len(text) {
		return 0, false
	}
	n, err := strconv.ParseUint(text[i+1:i+3], 16, 8)
	return byte(n), err == nil
}

// decode undoes one round of percent-encoding, but for the bytes in keep,
// whose escapes are put in capitals.
func decode(text, keep string) string {
	if !strings.Contains(text, "%") {
		return text
	}
	var b strings.Builder
	for i := 0; i < len(text); i++ {
		c, ok := escapeAt(text, i)
		switch {
		case !ok:
			b.WriteByte(text[i])
			continue
		case strings.IndexByte(keep, c) >= 0:
			b.WriteString(strings.ToUpper(text[i : i+3]))
		default:
			b.WriteByte(c)
		}
		i += 2
	}
	return b.String()
}

func decodeOnce(path string) string { return decode(path, "") }

// decodeDots is what a server does that leaves an encoded slash alone.
func decodeDots(path string) string { return strings.ReplaceAll(path, "%2E", ".") }

func decodeFully(text string) string {
	const rounds = 4
	for range rounds {
		text = decodeOnce(text)
	}
	return text
}

func forwardSlashes(path string) string { return strings.ReplaceAll(path, `\`, "/") }

func cutParams(path string) string {
	if !strings.Contains(path, ";") {
		return path
	}
	segments := strings.Split(path, "/")
	for i := range segments {
		segments[i], _, _ = strings.Cut(segments[i], ";")
	}
	return strings.Join(segments, "/")
}

func cutAllParams(path string) string {
	path, _, _ = strings.Cut(path, ";")
	return path
}

func cutQuery(path string) string {
	if i := strings.IndexAny(path, "?#"); i >= 0 {
		return path[:i]
	}
	return path
}

func mergeSlashes(path string) string {
	for strings.Contains(path, "//") {
		path = strings.ReplaceAll(path, "//", "/")
	}
	return path
}

// resolveDots follows RFC 3986, in which an empty segment counts as one.
func resolveDots(path string) string {
	if !strings.Contains(path, "/.") {
		return path
	}
	var kept []string
	var last string
	for last = range strings.SplitSeq(path[1:], "/") {
		switch last {
		case ".":
		case "..":
			kept = kept[:max(len(kept)-1, 0)]
		default:
			kept = append(kept, last)
		}
	}
	if last == "." || last == ".." {
		kept = append(kept, "")
	}
	return "/" + strings.Join(kept, "/")
}
