package policy

import (
	"fmt"
	"strings"
	"unicode"

	"paddock/internal/fault"
)

// CleanRequestPattern checks an entry of a request rule, "METHOD /path", and
// returns it with the method in capitals.
func CleanRequestPattern(text string) (string, error) {
	refuse := func(why, remedy string) (string, error) {
		return "", fault.New(fmt.Sprintf("%.120q %s", text, why), remedy)
	}
	method, path, _ := strings.Cut(strings.TrimSpace(text), " ")
	method, path = strings.ToUpper(method), strings.TrimSpace(path)
	switch {
	case !strings.HasPrefix(path, "/") || (method != "*" && strings.Trim(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_") != ""):
		return refuse("is not a method and a path", `write one like "GET /repos/**", with * for any method`)
	case strings.ContainsAny(path, "?#"):
		return refuse("has a query", "rules judge the method and the path alone; leave the rest out")
	case strings.ContainsAny(path, `{}\`) || strings.ContainsFunc(path, unicode.IsControl):
		return refuse("has a character that a pattern cannot hold", "use * within a segment and ** for any number of segments")
	case mergeSlashes(resolveDots(path)) != path:
		return refuse("has a dot segment or a doubled slash", fmt.Sprintf("write %q", method+" "+mergeSlashes(resolveDots(path))))
	}
	// As a denial, each of these slips would refuse nothing.
	if meant := meantMethod(method); meant != method {
		return refuse("has a method that no client sends", fmt.Sprintf("write %q", meant+" "+path))
	}
	for segment := range strings.SplitSeq(path, "/") {
		if len(segment) > 1 && segment[0] == ':' && unicode.IsLetter(rune(segment[1])) {
			return refuse("has a placeholder", "write * for any one segment, or %3A for a real colon")
		}
		if segment != "**" && strings.Contains(segment, "**") {
			return refuse("has ** inside a segment", `give it a segment of its own, as in "/a/**/b"`)
		}
	}
	return method + " " + path, nil
}

// meantMethod sees through a slip of the keyboard. Any other word may be a
// server's own method.
func meantMethod(method string) string {
	if method == "ANY" || method == "ALL" {
		return "*"
	}
	for _, common := range [...]string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"} {
		for i := range len(common) {
			head, letter, tail := common[:i], common[i:i+1], common[i+1:]
			if method == head+tail || method == head+letter+letter+tail || (tail != "" && method == head+tail[:1]+letter+tail[1:]) {
				return common
			}
		}
	}
	return method
}

func splitPattern(entry string) (method, path string) {
	method, path, _ = strings.Cut(entry, " ")
	return method, path
}

// admits reports whether an allow entry covers one reading, exactly as spelt.
func admits(entry, method, path string) bool {
	wantMethod, pattern := splitPattern(entry)
	if wantMethod != "*" && wantMethod != method {
		return false
	}
	pattern = decode(pattern, structural)
	return matchPath(pattern, path) || (strings.Contains(pattern, "%") && matchPath(decode(pattern, "*"), path))
}

// forbids reports whether a deny entry covers one reading, on a server that
// overlooks all that loosen does.
func forbids(entry, method, path string) bool {
	wantMethod, pattern := splitPattern(entry)
	method = strings.ToUpper(method)
	// Servers answer HEAD by running what answers GET.
	if wantMethod != "*" && wantMethod != method && (wantMethod != "GET" || method != "HEAD") {
		return false
	}
	pattern = decode(pattern, "*")
	return matchPath(pattern, path) || matchPath(loosen(pattern), loosen(path))
}

// loosen drops case, a final slash, and the dots and spaces that end a segment.
func loosen(path string) string {
	segments := strings.Split(strings.ToLower(strings.ToUpper(path)), "/")
	for i := range segments {
		segments[i] = strings.TrimRight(segments[i], ". ")
	}
	return "/" + strings.Trim(strings.Join(segments, "/"), "/")
}

// matchPath matches whole paths: ** is any number of segments, and * is any
// text within one that is not empty.
func matchPath(pattern, path string) bool {
	want, have := strings.Split(pattern, "/"), strings.Split(path, "/")
	return matchRuns(len(want), len(have),
		func(i int) bool { return want[i] == "**" },
		func(i, j int) bool { return matchSegment(want[i], have[j]) })
}

func matchSegment(pattern, segment string) bool {
	if segment == "" {
		return pattern == ""
	}
	return matchRuns(len(pattern), len(segment),
		func(i int) bool { return pattern[i] == '*' },
		func(i, j int) bool { return pattern[i] == segment[j] })
}

// matchRuns matches n items against m patterns, of which the wild ones take any
// run of items. Only the latest wild one is ever retried, so it takes at most
// m*n steps whatever the input.
func matchRuns(m, n int, wild func(i int) bool, same func(i, j int) bool) bool {
	i, retry, from := 0, -1, 0
	for j := 0; j < n; {
		switch {
		case i < m && wild(i):
			i++
			retry, from = i, j
		case i < m && same(i, j):
			i, j = i+1, j+1
		case retry >= 0:
			from++
			i, j = retry, from
		default:
			return false
		}
	}
	for i < m && wild(i) {
		i++
	}
	return i == m
}
